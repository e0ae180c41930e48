-- A store as format 3 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79860518259658932688e+09,'{"job_name": "expert, seed 1001000", "command": "quickroll eval --env.type=toy --env.task=a --env.steps=3 --env.size=16 --eval.video=none --eval.use_async_envs=false --eval.n_episodes=2 --output_dir=study/type-expert_seed-1001000 --policy.type=expert --seed=1001000 ''--job_name=expert, seed 1001000''", "env_flags": {"size": "16", "steps": "3", "task": "a", "type": "toy"}, "tasks": "eJwVi0EKgDAMBL8ScvYgePMrIlIw2EKbBptCRfy7yW1ndnd7kUMhXAEDToDXXbs4aX2c02kwW1Aa6l56i6CRQGpi9UkJ42hK0qxe/MJJTQQlN9xz/vYfHoEfzg==", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null, "scoring": {"headline": "success", "bounds": {}, "columns": [], "success_at": "any step", "means": {}}, "perturbations": []}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1001000,NULL,0,3,-9.57771375748064368593e-01,-0.259257122865169,NULL,'float32',X'9A99193F982FBABE9A99193F3C91A7BE9A99193F82CF96BE',X'4880FDAFBF45D8BF4880FD6FB56ED4BF4880FD2FAB97D0BF');
INSERT INTO "episodes" VALUES('a',1,1001001,NULL,0,3,5.94514799359295520453e-01,2.58171602170617631166e-01,NULL,'float32',X'9A99193F6CECB33D9A99193F61EEA13D9A99193FF1BC913D',X'AC130A5E9BAFC13FAC130ADEAF5DC93FD609052FE285D03F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {}, "env": {"cameras": 1, "size": 16, "steps": 3, "text": "push the point", "type": "toy"}, "policy": {"type": "expert"}, "seed": 1001000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','1');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{}');
INSERT INTO "facts" VALUES('unverifiable','""');
INSERT INTO "facts" VALUES('source','null');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79860518259658932688e+09,'{"startup": 0.013954639434814453, "wall": 0.018693923950195312, "notices": [{"text": "expert runs inside the workers, since it reads no pixels.", "kind": "progress", "severity": "info"}, {"text": "Workers: 1; renderer: none", "kind": "progress", "severity": "info"}], "stop": null, "episodes": 2, "path": "inside the workers, since it reads no pixels", "cores": 2, "totals": {"reset": 0.00031047599998146325, "physics": 0.00019997099968804832, "episode": 0.0006786290000491135, "main_cpu": 0.007586308000000042}}');
COMMIT;
