-- A store as format 2 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79835474323836636543e+09,'{"job_name": "toy_expert", "command": "quickroll eval --policy.type=expert --env.type=toy --env.steps=6 --env.size=16 --env.task=a --eval.n_episodes=3 --eval.video=none --output_dir=curve/000002", "env_flags": {"size": 16, "steps": 6, "task": "a", "type": "toy"}, "tasks": "eJyLrlbKS8xNVbJSUEpU0lFQSi/KLy0A8UryK0H8zBQgxwDIKEmtKAGJF5QWZyiUZKQqFORn5pWAlOQmVsQXl6QWFAOlzWpjAdK5GIU=", "n_episodes": 3, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',1,1001,NULL,0,6,2.67607881344390508004e+00,5.96013141534448620539e-01,NULL,'float32',X'9A99193F5099CBBD9A99193F2E3DB7BD9A99193F43EAA4BD9A99193F706C94BD9A99193FCB9485BD9A99193F3A7270BD',X'761BB80DE1F1D23F761BB84DEBC8D63F761BB88DF59FDA3F761BB8CDFF76DE3FBB0DDC060527E13FBB0DDC268A12E33F');
INSERT INTO "episodes" VALUES('a',0,1000,NULL,0,6,-5.70579066772321175093e-01,5.490349483174428169e-02,NULL,'float32',X'9A99193F310A323C9A99193F5F3C203C9A99193F5636103C9A99193F80CA013C9A99193FB49FE93B9A99193FEF42D23B',X'947AA19A525FCFBF947AA11A3EB1C7BF947AA19A2903C0BF28F542352AAAB0BF80522F5413E074BFB0157A954F1CAC3F');
INSERT INTO "episodes" VALUES('a',2,1002,NULL,0,6,1.38354720409847908868e+00,3.80591206643544288645e-01,NULL,'float32',X'9A99193F6B79953D9A99193FE086863D9A99193FFA25723D9A99193FFAEE593D9A99193FE123443D9A99193FB186303D',X'18E0ADE19FA1B43F0CF0D670E4FEC13F0CF0D6F0F8ACC93F06786BB886ADD03F06786BF89084D43F06786B389B5BD83F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 6, "text": "push the point", "type": "toy"}, "policy": {"type": "expert"}, "seed": 1000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79835474323836636543e+09,'{"startup": 0.08643364906311035, "wall": 0.09383583068847656, "notices": ["expert runs inside the workers, since it reads no pixels."], "stop": null, "episodes": 3, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.0007369950003521808, "physics": 0.000675070000170308, "episode": 0.0027814210002361506, "cpu": 0.0020912840000000266, "main_cpu": 0.009363294999999994}}');
COMMIT;
