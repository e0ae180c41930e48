-- A store as format 3 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79860518251055097578e+09,'{"job_name": "expert, seed 1000", "command": "quickroll eval --env.type=toy --env.task=a --env.steps=3 --env.size=16 --eval.video=none --eval.use_async_envs=false --eval.n_episodes=2 --output_dir=study/type-expert_seed-1000 --policy.type=expert --seed=1000 ''--job_name=expert, seed 1000''", "env_flags": {"size": "16", "steps": "3", "task": "a", "type": "toy"}, "tasks": "eJwVi0EKgDAMBL8ScvYgePMrIlIw2EKbBptCRfy7yW1ndnd7kUMhXAEDToDXXbs4aX2c02kwW1Aa6l56i6CRQGpi9UkJ42hK0qxe/MJJTQQlN9xz/vYfHoEfzg==", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null, "scoring": {"headline": "success", "bounds": {}, "columns": [], "success_at": "any step", "means": {}}, "perturbations": []}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1000,NULL,0,3,-5.55289544114996647117e-01,-1.25096512320813091356e-01,NULL,'float32',X'9A99193F310A323C9A99193F5F3C203C9A99193F5636103C',X'947AA19A525FCFBF947AA11A3EB1C7BF947AA19A2903C0BF');
INSERT INTO "episodes" VALUES('a',1,1001,NULL,0,3,1.0680393959931162584e+00,4.16013134381891247493e-01,NULL,'float32',X'9A99193F5099CBBD9A99193F2E3DB7BD9A99193F43EAA4BD',X'761BB80DE1F1D23F761BB84DEBC8D63F761BB88DF59FDA3F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 3, "text": "push the point", "type": "toy"}, "policy": {"type": "expert"}, "seed": 1000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','1');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
INSERT INTO "facts" VALUES('unverifiable','""');
INSERT INTO "facts" VALUES('source','null');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79860518251055097578e+09,'{"startup": 0.1796269416809082, "wall": 0.18740081787109375, "notices": [{"text": "expert runs inside the workers, since it reads no pixels.", "kind": "progress", "severity": "info"}, {"text": "Workers: 1; renderer: none", "kind": "progress", "severity": "info"}], "stop": null, "episodes": 2, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.0001966450000736586, "physics": 0.000389033999908861, "episode": 0.0008301470001015332, "main_cpu": 0.01015150999999992}}');
COMMIT;
