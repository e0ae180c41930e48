-- A store as format 2 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79835475118059134481e+09,'{"job_name": "libero_random", "command": "quickroll eval --env.type=libero --env.task=libero_goal --env.task_ids=0 --policy.type=random --eval.n_episodes=2 --eval.max_episode_steps=2 --eval.video=none --output_dir=libero", "env_flags": {"task": "libero_goal", "task_ids": "0", "type": "libero"}, "tasks": "eJxdjEEKgzAQRa8yzLqgdNmrSBnGZtRAkglxRKH07k10U7r7vM97wxsTR8EHYPCjFKVZOXSaJZEtQtE7F4Rc4V0K6XTCF48+ieENcC665T+7ce8q7OswOaz9rQhVhqsIVxF0OuFPMfJBq0leq3X/PL/gFDcm", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('libero_goal/open_the_middle_drawer_of_the_cabinet',0,1000,NULL,0,2,0.0,0.0,NULL,'float32',X'25312F3D09AB543E780B6EBDE3EF17BF0C986B3D7E301EBF83B2DFBE8CE2013FC9A5D33DC8393A3FBF591C3F4CD500BF02CB1EBF45CE773F',X'00000000000000000000000000000000');
INSERT INTO "episodes" VALUES('libero_goal/open_the_middle_drawer_of_the_cabinet',1,1001,NULL,0,2,0.0,0.0,NULL,'float32',X'2B98663E1CF677BF27E71FBF5E3D373F7EFC58BFB30A19BF3239853E44894DBF441232BFEDB623BFE2733CBF2EDE773F29C2073FE872FCBE',X'00000000000000000000000000000000');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
INSERT INTO "extras" VALUES('libero_goal/open_the_middle_drawer_of_the_cabinet',0,'{"measures": {"opened the wooden cabinet middle region": false, "progress": 0.0}}');
INSERT INTO "extras" VALUES('libero_goal/open_the_middle_drawer_of_the_cabinet',1,'{"measures": {"opened the wooden cabinet middle region": false, "progress": 0.0}}');
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {"camera_order": ["agentview_image", "robot0_eye_in_hand_image"]}, "env": {"cameras": {"agentview_image": "image", "robot0_eye_in_hand_image": "image2"}, "control_mode": "relative", "episode_length": null, "fps": 20, "hard_reset": true, "init_states": true, "obs_type": "pixels_agent_pos", "observation_height": 360, "observation_width": 360, "type": "libero"}, "policy": {"type": "random"}, "seed": 1000, "simulator": {"hf-libero": "0.1.6", "mujoco": "3.3.7", "renderer": "egl (software)", "robosuite": "1.4.0"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79835475118059134481e+09,'{"startup": 6.592667818069458, "wall": 6.613044738769531, "notices": ["random runs inside the workers, since it reads no pixels."], "stop": null, "episodes": 2, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 4.026999999950931e-05, "physics": 0.013492851000137307, "episode": 0.014839211000207797, "cpu": 0.014850979999999403, "main_cpu": 0.009373729999999969}}');
COMMIT;
