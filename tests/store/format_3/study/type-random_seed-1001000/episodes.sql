-- A store as format 3 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.7986051826426711082e+09,'{"job_name": "random, seed 1001000", "command": "quickroll eval --env.type=toy --env.task=a --env.steps=3 --env.size=16 --eval.video=none --eval.use_async_envs=false --eval.n_episodes=2 --output_dir=study/type-random_seed-1001000 --policy.type=random --seed=1001000 ''--job_name=random, seed 1001000''", "env_flags": {"size": "16", "steps": "3", "task": "a", "type": "toy"}, "tasks": "eJwVi0EKgDAMBL8ScvYgePMrIlIw2EKbBptCRfy7yW1ndnd7kUMhXAEDToDXXbs4aX2c02kwW1Aa6l56i6CRQGpi9UkJ42hK0qxe/MJJTQQlN9xz/vYfHoEfzg==", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null, "scoring": {"headline": "success", "bounds": {}, "columns": [], "success_at": "any step", "means": {}}, "perturbations": []}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1001000,NULL,0,3,-1.1297746263171695169e+00,-3.55291731646506736552e-01,NULL,'float32',X'A29B523F6B57B03E46E51ABF691217BE343D1F3F9C58BDBE',X'4880FDDFE5D8D6BF4880FDD33AB8DABF4880FD8719BDD6BF');
INSERT INTO "episodes" VALUES('a',1,1001001,NULL,0,3,4.34768033268902454047e-01,1.94187331031711152284e-01,NULL,'float32',X'3F5BF13E9E222ABFCDAACDBD628D8EBECC074A3F5B1DC9BE',X'AC130A3E350AC03F582714EC4782BD3FAC130A6621DBC83F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 3, "text": "push the point", "type": "toy"}, "policy": {"type": "random"}, "seed": 1001000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','1');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
INSERT INTO "facts" VALUES('unverifiable','""');
INSERT INTO "facts" VALUES('source','null');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.7986051826426711082e+09,'{"startup": 0.009496688842773438, "wall": 0.018187999725341797, "notices": [{"text": "random runs inside the workers, since it reads no pixels.", "kind": "progress", "severity": "info"}, {"text": "Workers: 1; renderer: none", "kind": "progress", "severity": "info"}], "stop": null, "episodes": 2, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.0003077520000260847, "physics": 0.0002877309998439159, "episode": 0.0009231960000306572, "main_cpu": 0.007775821000000072}}');
COMMIT;
