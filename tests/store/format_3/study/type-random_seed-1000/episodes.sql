-- A store as format 3 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79860518261893892293e+09,'{"job_name": "random, seed 1000", "command": "quickroll eval --env.type=toy --env.task=a --env.steps=3 --env.size=16 --eval.video=none --eval.use_async_envs=false --eval.n_episodes=2 --output_dir=study/type-random_seed-1000 --policy.type=random --seed=1000 ''--job_name=random, seed 1000''", "env_flags": {"size": "16", "steps": "3", "task": "a", "type": "toy"}, "tasks": "eJwVi0EKgDAMBL8ScvYgePMrIlIw2EKbBptCRfy7yW1ndnd7kUMhXAEDToDXXbs4aX2c02kwW1Aa6l56i6CRQGpi9UkJ42hK0qxe/MJJTQQlN9xz/vYfHoEfzg==", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null, "scoring": {"headline": "success", "bounds": {}, "columns": [], "success_at": "any step", "means": {}}, "perturbations": []}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1000,NULL,0,3,-9.08329591104914402244e-01,-3.00819371655013712008e-01,NULL,'float32',X'25312F3D09AB543E780B6EBDE3EF17BF0C986B3D7E301EBF',X'4ABDD0E49F40D3BF4ABD50AED79FD3BF4ABDD0DC9A41D3BF');
INSERT INTO "episodes" VALUES('a',1,1001,NULL,0,3,5.65911890154245367234e-01,2.58532112202764507991e-01,NULL,'float32',X'2B98663E1CF677BF27E71FBF5E3D373F7EFC58BFB30A19BF',X'761BB845CA8BD03FEC367093D218C93FD86DE0C6CB7EBC3F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 3, "text": "push the point", "type": "toy"}, "policy": {"type": "random"}, "seed": 1000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','1');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
INSERT INTO "facts" VALUES('unverifiable','""');
INSERT INTO "facts" VALUES('source','null');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79860518261893892293e+09,'{"startup": 0.010216236114501953, "wall": 0.016941070556640625, "notices": [{"text": "random runs inside the workers, since it reads no pixels.", "kind": "progress", "severity": "info"}, {"text": "Workers: 1; renderer: none", "kind": "progress", "severity": "info"}], "stop": null, "episodes": 2, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.00031837800008815975, "physics": 0.0005407620000141833, "episode": 0.0015590809999821431, "main_cpu": 0.008567792000000019}}');
COMMIT;
