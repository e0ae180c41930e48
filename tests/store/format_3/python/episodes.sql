-- A store as format 3 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79860518361419177051e+09,'{"job_name": "toy_python", "command": "quickroll eval --env.type=toy --env.task=a --env.steps=3 --env.size=16 --eval.video=none --eval.use_async_envs=false --policy.entry=pol.py:P --eval.n_episodes=2 --env.fault=raise --output_dir=python", "env_flags": {"fault": "raise", "size": "16", "steps": "3", "task": "a", "type": "toy"}, "tasks": "eJwVi0EKgDAMBL8ScvYgePMrIlIw2EKbBptCRfy7yW1ndnd7kUMhXAEDToDXXbs4aX2c02kwW1Aa6l56i6CRQGpi9UkJ42hK0qxe/MJJTQQlN9xz/vYfHoEfzg==", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null, "scoring": {"headline": "success", "bounds": {}, "columns": [], "success_at": "any step", "means": {}}, "perturbations": []}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1000,NULL,0,3,-3.75289558420111246661e-01,-3.50965194733704050067e-02,NULL,'float64',X'CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000CDCCCCCCCCCCEC3F0000000000000000',X'0E8F4F624888CBBF88A3FDA92903C0BF0AE0AEC62BF8A1BF');
INSERT INTO "episodes" VALUES('a',1,1001,'RuntimeError: the toy broke',0,0,0.0,NULL,NULL,'float32',X'',X'');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 3, "text": "push the point", "type": "toy"}, "policy": {"api_key": "first-old-secret", "entry": "pol.py:P", "rename_map": {}, "type": "python"}, "seed": 1000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','1');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
INSERT INTO "facts" VALUES('unverifiable','"a Python policy may have changed unseen"');
INSERT INTO "facts" VALUES('source','"5db33caa77d2135c"');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79860518361419177051e+09,'{"startup": 0.1308290958404541, "wall": 0.14496374130249023, "notices": [{"text": "It gets observation.images.view0 (16, 16, 3), observation.state (2,) and task.", "kind": "progress", "severity": "info"}, {"text": "python runs in this process, unbatched.", "kind": "progress", "severity": "info"}, {"text": "Workers: 1; renderer: none", "kind": "progress", "severity": "info"}], "stop": null, "episodes": 2, "path": "in this process, unbatched", "cores": 2, "totals": {"reset": 2.9994999977134285e-05, "rendering": 0.00012252400006218522, "idle": 0.0013193899999350833, "physics": 0.00012115200013340655, "episode": 0.0017779500000187909, "refusals": 0, "calls": 9, "rows": 9, "policy": 0.0032830379999495563, "main_cpu": 0.015763153999999946}}');
COMMIT;
