-- A store as format 3 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1798605184.94465,'{"job_name": "gym_random", "command": "quickroll eval --env.type=gym --env.task=CartPole-v1 --policy.type=random --eval.video=none --eval.use_async_envs=false --eval.n_episodes=2 --eval.env_shortcuts=true --output_dir=gym", "env_flags": {"task": "CartPole-v1", "type": "gym"}, "tasks": "eJyLrlbKS8xNVbJSUHJOLCoJyM9J1S0zVNJRUEovyi8twCKemQIUNAAySlIrSkDyIMHcxIr44pLUgmKggKkBSDYzL7MEKJRYkgoSyyvNyamNBQDvSyDk", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null, "scoring": {"headline": "return", "bounds": {}, "columns": [], "success_at": "any step", "means": {}}, "perturbations": []}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('CartPole-v1',0,1000,NULL,0,20,20.0,1.0,NULL,'float32',X'12F30A3FC22A353F913EE23E167FBFBD81B90E3FF183F1BDF535813D46F1803FB9741A3FE41C9D3FE02C8E3F5D4C55BB1358F6BD22E7BB3FDE09573F6AE5783D7AC5BCBD7A08403F27224E3F4018A63F',X'000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F');
INSERT INTO "episodes" VALUES('CartPole-v1',1,1001,NULL,0,18,18.0,1.0,NULL,'float32',X'0BA6393F37ECEFBE3739FFBDAF9E9B3FFCF8B1BE9955C8BD999C423F87129BBE0F4948BEB5DB0EBE88CF71BE17EFBB3F15E1833FF445E33B5965F63EB6679FBD3246623E94C2A93F',X'000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F000000000000F03F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
INSERT INTO "extras" VALUES('CartPole-v1',0,'{"shortcuts": ["reuse"]}');
INSERT INTO "extras" VALUES('CartPole-v1',1,'{"shortcuts": ["reuse"]}');
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"entry": "", "kwargs": {}, "render_camera": false, "type": "gym"}, "policy": {"type": "random"}, "seed": 1000, "simulator": {"gymnasium": "1.4.0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','1');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
INSERT INTO "facts" VALUES('unverifiable','""');
INSERT INTO "facts" VALUES('source','null');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1798605184.94465,'{"startup": 0.4744248390197754, "wall": 0.5773639678955078, "notices": [{"text": "random runs inside the workers, since it reads no pixels.", "kind": "progress", "severity": "info"}, {"text": "Workers: 1; renderer: none", "kind": "progress", "severity": "info"}], "stop": null, "episodes": 2, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.001742636000130915, "physics": 0.09349886399991192, "episode": 0.09634213100002853, "main_cpu": 0.10569992499999992}}');
COMMIT;
