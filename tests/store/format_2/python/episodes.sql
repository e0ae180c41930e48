-- A store as format 2 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79835474113153910634e+09,'{"job_name": "toy_python", "command": "quickroll eval --env.type=toy --eval.video=none --env.steps=6 --env.size=16 --eval.n_episodes=3 --env.task=a --policy.entry=pol.py:P --policy.version=3 --env.fault=warn --output_dir=python", "env_flags": {"fault": "warn", "size": "16", "steps": "6", "task": "a", "type": "toy"}, "tasks": "eJyLrlbKS8xNVbJSUEpU0lFQSi/KLy0A8UryK0H8zBQgxwDIKEmtKAGJF5QWZyiUZKQqFORn5pWAlOQmVsQXl6QWFAOlzWpjAdK5GIU=", "n_episodes": 3, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1000,NULL,0,6,5.94208831597776154787e-02,2.34903480526629626634e-01,NULL,'float64',X'CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000',X'0E8F4F624888CBBF88A3FDA92903C0BF0AE0AEC62BF8A1BF0CCE981A4F1CAC3F081FF87E328CC23F8E0A4A375111CE3F');
INSERT INTO "episodes" VALUES('a',1,1001,NULL,1,6,3.30607876337600270488e+00,7.7601312722933379895e-01,NULL,'float64',X'CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000',X'3911E12966DDD43FFC060A86F59FDA3F5F7E19714231E03F40F92D1F8A12E33F217442CDD1F3E53F02EF567B19D5E83F');
INSERT INTO "episodes" VALUES('a',2,1002,NULL,0,6,2.0135471540305776017e+00,5.60591192338429578079e-01,NULL,'float64',X'CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000',X'23B75152B44FBC3F17C77AE1F8ACC93F4E59E6CC0B99D23F114F0F299B5BD83FD44438852A1EDE3F4B9DB0F05CF0E13F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 6, "text": "push the point", "type": "toy"}, "policy": {"entry": "pol.py:P", "rename_map": {}, "type": "python", "version": 3}, "seed": 1000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79835474113153910634e+09,'{"startup": 0.4609367847442627, "wall": 0.47888755798339844, "notices": ["It gets observation.images.view0 (16, 16, 3), observation.state (2,) and task.", "python runs in this process, unbatched.", "Warning: The toy creaks."], "stop": null, "episodes": 3, "path": "in this process, unbatched", "cores": 2, "totals": {"reset": 0.00021937500014246325, "rendering": 0.0006734020003023033, "idle": 0.011427190999711456, "physics": 0.00103699100054655, "episode": 0.014283285000374235, "cpu": 0.006169199000000014, "calls": 18, "rows": 18, "policy": 0.0013306050002483971, "main_cpu": 0.016651870999999985}}');
COMMIT;
