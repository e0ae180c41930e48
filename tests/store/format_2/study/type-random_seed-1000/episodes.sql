-- A store as format 2 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79835473706823778146e+09,'{"job_name": "random, seed 1000", "command": "quickroll eval --env.type=toy --eval.video=none --env.steps=6 --env.size=16 --eval.n_episodes=3 --env.task=a --output_dir=study/type-random_seed-1000 --policy.type=random --seed=1000 ''--job_name=random, seed 1000''", "env_flags": {"size": "16", "steps": "6", "task": "a", "type": "toy"}, "tasks": "eJyLrlbKS8xNVbJSUEpU0lFQSi/KLy0A8UryK0H8zBQgxwDIKEmtKAGJF5QWZyiUZKQqFORn5pWAlOQmVsQXl6QWFAOlzWpjAdK5GIU=", "n_episodes": 3, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',1,1001,NULL,0,6,0.765169186810976,2.58532112202764507991e-01,NULL,'float32',X'2B98663E1CF677BF27E71FBF5E3D373F7EFC58BFB30A19BF3239853E44894DBF441232BFEDB623BFE2733CBF2EDE773F',X'761BB845CA8BD03FEC367093D218C93FD86DE0C6CB7EBC3FEC3670230794C13FD86DE0E66D59B13F8022F99157EF77BF');
INSERT INTO "episodes" VALUES('a',0,1000,NULL,0,6,-1.86029670610309549871e+00,-2.73161290972855241854e-01,NULL,'float32',X'25312F3D09AB543E780B6EBDE3EF17BF0C986B3D7E301EBF83B2DFBE8CE2013FC9A5D33DC8393A3FBF591C3F4CD500BF',X'4ABDD0E49F40D3BF4ABD50AED79FD3BF4ABDD0DC9A41D3BF4ABDD0B46F0DD6BF4ABDD0461E64D5BF4ABDD07E797BD1BF');
INSERT INTO "episodes" VALUES('a',2,1002,NULL,0,6,1.32091070077196670595e-01,1.04988063145242782603e-01,NULL,'float32',X'091474BEF53C92BE158EFD3E105262BE15C7A6BE16D9E03DE92420BFECBC42BF55422E3F314547BE6B925B3FA4BC9BBE',X'00FD43CA5E946ABF30C05B33BCB1A73FC0006F4DE8108C3FD03FA4AC2703A9BF6080B7A6D2AD933F18E0AD697FE0BA3F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 6, "text": "push the point", "type": "toy"}, "policy": {"type": "random"}, "seed": 1000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79835473706823778146e+09,'{"startup": 0.011057853698730469, "wall": 0.01760268211364746, "notices": ["random runs inside the workers, since it reads no pixels."], "stop": null, "episodes": 3, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.0004894870000953233, "physics": 0.0009407169998212339, "episode": 0.0022059259997604386, "cpu": 0.002364941999999981, "main_cpu": 0.008658091000000034}}');
COMMIT;
