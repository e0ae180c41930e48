-- A store as format 3 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79860521524668955798e+09,'{"job_name": "libero_random", "command": "quickroll eval --env.type=libero --env.task=libero_object ''--env.task_ids=[0]'' --policy.type=random --eval.video=none --eval.use_async_envs=false --eval.n_episodes=1 --eval.max_episode_steps=2 --output_dir=libero", "env_flags": {"task": "libero_object", "task_ids": "[0]", "type": "libero"}, "tasks": "eJxljtEKwjAMRX8l9FlwCL74KyIh7YKL69qyZjAY/rtpQXzwrdwczun9cIkWdjdwUTyvGbN/cdBzkTDjVlAnRoplIs+KNdtCacQSKTCKoqROeKozqzuBe67G/OnaRUabB3so79qIloCtgAngm4CWAEtAT4AoSOrEL7HQjlW5VJNcmjjZR6qScluuw/vxARmEShI=", "n_episodes": 1, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null, "scoring": {"headline": "success", "bounds": {}, "columns": [], "success_at": "any step", "means": {}}, "perturbations": []}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('libero_object/pick_up_the_alphabet_soup_and_place_it_in_the_basket',0,1000,NULL,0,2,0.0,0.0,NULL,'float32',X'25312F3D09AB543E780B6EBDE3EF17BF0C986B3D7E301EBF83B2DFBE8CE2013FC9A5D33DC8393A3FBF591C3F4CD500BF02CB1EBF45CE773F',X'00000000000000000000000000000000');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
INSERT INTO "extras" VALUES('libero_object/pick_up_the_alphabet_soup_and_place_it_in_the_basket',0,'{"measures": {"grasped the alphabet soup": false, "had the alphabet soup in the basket contain region": false, "progress": 0.0}}');
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {"camera_order": ["agentview_image", "robot0_eye_in_hand_image"]}, "env": {"cameras": {"agentview_image": "image", "robot0_eye_in_hand_image": "image2"}, "control_mode": "relative", "episode_length": null, "fps": 20, "hard_reset": true, "init_states": true, "obs_type": "pixels_agent_pos", "observation_height": 360, "observation_width": 360, "type": "libero"}, "policy": {"type": "random"}, "seed": 1000, "simulator": {"hf-libero": "0.1.6", "mujoco": "3.3.7", "renderer": "egl (software)", "robosuite": "1.4.0"}}');
INSERT INTO "facts" VALUES('threads','1');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
INSERT INTO "facts" VALUES('unverifiable','""');
INSERT INTO "facts" VALUES('source','null');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79860521524668955798e+09,'{"startup": 29.067665576934814, "wall": 29.1070818901062, "notices": [{"text": "MuJoCo 3.3.7 is reported to draw libero_object''s floor darker than in the demonstrations, which can lower scores. 3.3.2 is the last version that does not.", "kind": "score", "severity": "warning"}, {"text": "random runs inside the workers, since it reads no pixels.", "kind": "progress", "severity": "info"}, {"text": "Workers: 1; renderer: egl (software)", "kind": "progress", "severity": "info"}], "stop": null, "episodes": 1, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 2.931400001671136e-05, "physics": 0.013219069000001582, "episode": 0.013976996999986113, "main_cpu": 0.0221010409999991}}');
COMMIT;
