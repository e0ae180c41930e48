-- A store as format 2 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79835475254958915714e+09,'{"job_name": "pusht_random", "command": "quickroll eval --env.type=pusht --policy.type=random --eval.n_episodes=2 --eval.max_episode_steps=2 --eval.video=none --output_dir=pusht", "env_flags": {"type": "pusht"}, "tasks": "eJyLrlbKS8xNVbJSUAooLc4I0S0zUNJRUEovyi8tQBfMTAGKGAAZJakVJTBJhZKMVIUQ3eKMxILUFIWknPzkbIX8vJJ8VPGSxKL01BI9kCm5iRXxxSWpBcVAE4xqYwHkqShV", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('PushT-v0',0,1000,NULL,0,2,3.2323271036148071289e-02,1.61616355180740356445e-02,NULL,'float32',X'8979854361959A43491F71433B20D042',X'00000000AD8C903F00000000AD8C903F');
INSERT INTO "episodes" VALUES('PushT-v0',1,1001,NULL,0,2,0.0,0.0,NULL,'float32',X'05D39C43449E0041B231C042AF9EDB43',X'00000000000000000000000000000000');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
INSERT INTO "extras" VALUES('PushT-v0',0,'{"measures": {"progress": 0.016161635587489693, "coverage": 0.015353553808115209}}');
INSERT INTO "extras" VALUES('PushT-v0',1,'{"measures": {"progress": 0.0, "coverage": 0.0}}');
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"episode_length": 300, "obs_type": "pixels_agent_pos", "type": "pusht"}, "policy": {"type": "random"}, "seed": 1000, "simulator": {"gym-pusht": "0.1.8", "pymunk": "6.11.1", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79835475254958915714e+09,'{"startup": 0.4855990409851074, "wall": 0.5675616264343262, "notices": ["random runs inside the workers, since it reads no pixels."], "stop": null, "episodes": 2, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 4.577800018523703e-05, "physics": 0.026397891000215168, "episode": 0.027175994000117498, "cpu": 0.02735318999999997, "main_cpu": 0.009978684000000015}}');
COMMIT;
