-- A store as format 2 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79835473709303045276e+09,'{"job_name": "random, seed 1001000", "command": "quickroll eval --env.type=toy --eval.video=none --env.steps=6 --env.size=16 --eval.n_episodes=3 --env.task=a --output_dir=study/type-random_seed-1001000 --policy.type=random --seed=1001000 ''--job_name=random, seed 1001000''", "env_flags": {"size": "16", "steps": "6", "task": "a", "type": "toy"}, "tasks": "eJyLrlbKS8xNVbJSUEpU0lFQSi/KLy0A8UryK0H8zBQgxwDIKEmtKAGJF5QWZyiUZKQqFORn5pWAlOQmVsQXl6QWFAOlzWpjAdK5GIU=", "n_episodes": 3, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1001000,NULL,0,6,-2.57553842928976,-3.55291731646506736552e-01,NULL,'float32',X'A29B523F6B57B03E46E51ABF691217BE343D1F3F9C58BDBE00811CBFB162BDBE35E87ABF787066BF2A3198BBC9AF19BF',X'4880FDDFE5D8D6BF4880FDD33AB8DABF4880FD8719BDD6BF4880FD87B9A6DABF24C0FED34376E0BF24C072DB117AE0BF');
INSERT INTO "episodes" VALUES('a',1,1001001,NULL,0,6,8.2516104925245792323e-01,1.94187331031711152284e-01,NULL,'float32',X'3F5BF13E9E222ABFCDAACDBD628D8EBECC074A3F5B1DC9BEF2F67ABFAA1BCC3E8B7C203E468E21BFB6B2343F1B5572BF',X'AC130A3E350AC03F582714EC4782BD3FAC130A6621DBC83F582714EC909DB83F58271404AEA0BC3FAC130A824659C73F');
INSERT INTO "episodes" VALUES('a',2,1001002,NULL,0,6,-2.57505857541047,-3.1308880939894656592e-01,NULL,'float32',X'E5A6C5BEA66104BFA00D303FC9D4D8BC591348BFE81343BF5E5224BF1D2F19BD47F06ABF02DE083E96171C3FAA4A2DBE',X'E02B473D6370D8BFE02B47A5A509D4BFE02B477D210AD9BFE02B473DCA25DDBFF095A3CEB282E1BFE02B4741681EDFBF');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 6, "text": "push the point", "type": "toy"}, "policy": {"type": "random"}, "seed": 1001000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','2');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79835473709303045276e+09,'{"startup": 0.010560035705566406, "wall": 0.019460439682006836, "notices": ["random runs inside the workers, since it reads no pixels."], "stop": null, "episodes": 3, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.0005545040000924928, "physics": 0.0010589320002054592, "episode": 0.00244103600039125, "cpu": 0.002598410000000051, "main_cpu": 0.010827869000000101}}');
COMMIT;
