-- Written by the first release under LeRobot 0.6.1. Never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.7982699386716547012e+09,'{"job_name": "pusht_random", "command": "quickroll eval --policy.type=random --env.type=pusht --env.episode_length=3 --eval.n_episodes=1 --eval.video=none --output_dir=pusht", "env_flags": {"episode_length": "3", "type": "pusht"}, "tasks": [{"name": "PushT-v0", "group": "pusht", "id": 0, "text": "", "max_steps": 3}], "n_episodes": 1, "versions": {"quickroll": "0.1.0", "lerobot": "0.6.1", "torch": "2.11.0", "gymnasium": "1.4.0", "numpy": "2.2.6", "python": "3.12.1"}}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('PushT-v0',0,1000,NULL,0,3,4.84849067624690821531e-02,1.61616355874896928945e-02,NULL,'float32',X'8979854361959A43491F71433B20D042C05C8743049FC342',X'154B3101AD8C903F154B3101AD8C903F154B3101AD8C903F');
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"env": {"episode_length": 3, "obs_type": "pixels_agent_pos", "type": "pusht"}, "policy": {"type": "random"}, "seed": 1000, "simulator": {"gym-pusht": "0.1.8", "pymunk": "6.11.1", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.7982699386716547012e+09,'{"startup": 1.6239254474639893, "wall": 1.640092134475708, "notices": ["random runs inside the workers, since it reads no pixels."], "episodes": 1, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 1.7752999610820552e-05, "physics": 0.010325310000553145, "cpu": 0.00848167700000002, "main_cpu": 0.004401530000000098}}');
COMMIT;
