-- A store as format 1 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79820077055164194109e+09,'{"job_name": "toy_expert", "command": "quickroll eval --env.type=toy --env.task=a --env.steps=3 --policy.type=expert --eval.n_episodes=2 --eval.video=none --output_dir=old", "env_flags": {"steps": "3", "task": "a", "type": "toy"}, "tasks": [{"name": "a", "group": "toy", "id": 0, "text": "push the point", "max_steps": 3}], "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.6.1", "torch": "2.11.0", "gymnasium": "1.4.0", "numpy": "2.2.6", "python": "3.12.1"}}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1000,NULL,0,3,-5.55289544114996647117e-01,-1.25096512320813091356e-01,NULL,'float32',X'9A99193F310A323C9A99193F5F3C203C9A99193F5636103C',X'947AA19A525FCFBF947AA11A3EB1C7BF947AA19A2903C0BF');
INSERT INTO "episodes" VALUES('a',1,1001,NULL,0,3,1.0680393959931162584e+00,4.16013134381891247493e-01,NULL,'float32',X'9A99193F5099CBBD9A99193F2E3DB7BD9A99193F43EAA4BD',X'761BB80DE1F1D23F761BB84DEBC8D63F761BB88DF59FDA3F');
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"env": {"cameras": 1, "size": 16, "steps": 3, "text": "push the point", "type": "toy"}, "policy": {"type": "expert"}, "seed": 1000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79820077055164194109e+09,'{"startup": 0.5401628017425537, "wall": 0.6282148361206055, "notices": ["expert runs inside the workers, since it reads no pixels."], "episodes": 2, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 1.7763999494491145e-05, "physics": 0.0004561460000331863, "cpu": 0.0008483710000000144, "main_cpu": 0.004830995999999921}}');
COMMIT;
