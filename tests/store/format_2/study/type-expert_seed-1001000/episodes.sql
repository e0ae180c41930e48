-- A store as format 2 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79835473703864431385e+09,'{"job_name": "expert, seed 1001000", "command": "quickroll eval --env.type=toy --eval.video=none --env.steps=6 --env.size=16 --eval.n_episodes=3 --env.task=a --output_dir=study/type-expert_seed-1001000 --policy.type=expert --seed=1001000 ''--job_name=expert, seed 1001000''", "env_flags": {"size": "16", "steps": "6", "task": "a", "type": "toy"}, "tasks": "eJyLrlbKS8xNVbJSUEpU0lFQSi/KLy0A8UryK0H8zBQgxwDIKEmtKAGJF5QWZyiUZKQqFORn5pWAlOQmVsQXl6QWFAOlzWpjAdK5GIU=", "n_episodes": 3, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',1,1001001,NULL,0,6,1.72902962017626338209e+00,0.438171609323175,NULL,'float32',X'9A99193F6CECB33D9A99193F61EEA13D9A99193FF1BC913D9A99193F0C2A833D9A99193F7C186C3D9A99193F707C543D',X'AC130A5E9BAFC13FAC130ADEAF5DC93FD609052FE285D03FD609056FEC5CD43FD60905AFF633D83FD60905EF000BDC3F');
INSERT INTO "episodes" VALUES('a',0,1001000,NULL,0,6,-1.37554273003845661804e+00,-7.92571157126116254687e-02,NULL,'float32',X'9A99193F982FBABE9A99193F3C91A7BE9A99193F82CF96BE9A99193FC2BA87BE9A99193F2A5074BE9A99193FC0E15BBE',X'4880FDAFBF45D8BF4880FD6FB56ED4BF4880FD2FAB97D0BF9000FBDF4181C9BF9000FB5F2DD3C1BF2001F6BF314AB4BF');
INSERT INTO "episodes" VALUES('a',2,1001002,NULL,0,6,-7.99534171510561719742e-01,1.67443107087041909153e-02,NULL,'float32',X'9A99193F42FF3CBE9A99193FEF182ABE9A99193F701619BE9A99193F65C709BE9A99193F8300F8BD9A99193FA933DFBD',X'E02B4785DC20D2BFC0578E8AA493CCBFC0578E0A90E5C4BF80AF1C15F76EBABF005F392A9C25A6BF00428DAB6B25913F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 6, "text": "push the point", "type": "toy"}, "policy": {"type": "expert"}, "seed": 1001000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79835473703864431385e+09,'{"startup": 0.013252735137939453, "wall": 0.022136926651000977, "notices": ["expert runs inside the workers, since it reads no pixels."], "stop": null, "episodes": 3, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.0006544010000197886, "physics": 0.0006568010003320524, "episode": 0.0016977610000594723, "cpu": 0.0016910530000000534, "main_cpu": 0.009428649000000178}}');
COMMIT;
