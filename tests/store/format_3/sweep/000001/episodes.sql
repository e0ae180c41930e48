-- A store as format 3 writes it. Every release must open it, so never edit this file.
PRAGMA application_id = 1364348748;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE commands (started REAL PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "commands" VALUES(1.79860524053309488298e+09,'{"job_name": "train step 1", "command": "quickroll eval --env.type=toy --env.task=a --env.steps=3 --eval.video=none --eval.use_async_envs=false --eval.n_episodes=2 --output_dir=sweep/000001 --policy.path=train/checkpoints/000001 ''--job_name=train step 1''", "env_flags": {"steps": "3", "task": "a", "type": "toy"}, "tasks": "eJwVi0EKgDAMBL8ScvYgePMrIlIw2EKbBptCRfy7yW1ndnd7kUMhXAEDToDXXbs4aX2c02kwW1Aa6l56i6CRQGpi9UkJ42hK0qxe/MJJTQQlN9xz/vYfHoEfzg==", "n_episodes": 2, "versions": {"quickroll": "0.1.0", "lerobot": "0.7.1", "torch": "2.15.0", "gymnasium": "1.4.0", "numpy": "2.5.5", "python": "3.12.1"}, "sample": null, "scoring": {"headline": "success", "bounds": {}, "columns": [], "success_at": "any step", "means": {}}, "perturbations": []}');
CREATE TABLE episodes (
    task TEXT NOT NULL, episode INTEGER NOT NULL, seed INTEGER NOT NULL, error TEXT,
    success INTEGER NOT NULL, steps INTEGER NOT NULL, sum_reward REAL, max_reward REAL, video TEXT,
    action_type TEXT NOT NULL, actions BLOB NOT NULL, rewards BLOB NOT NULL,
    PRIMARY KEY (task, episode)
);
INSERT INTO "episodes" VALUES('a',0,1000,NULL,0,3,-8.61531451760013555762e-01,-2.73886531419482381899e-01,NULL,'float32',X'84106B3DF197EDBD90B8E23DD9030EBEB376133E8B099ABD',X'4ABDD0F1AC28D3BF4ABDD07E4C73D2BF4ABDD05F5B87D1BF');
INSERT INTO "episodes" VALUES('a',1,1001,NULL,0,3,7.54266112258198728746e-01,2.61388043145806547862e-01,NULL,'float32',X'BFB5903DB1EE55BC11A0893DC9F2F5BCD357ED3D5C03BA3C',X'EC3670CD361DCF3FEC36701C6AF9CF3F761B38EA94BAD03F');
CREATE TABLE extras (
    task TEXT NOT NULL, episode INTEGER NOT NULL, json TEXT NOT NULL, PRIMARY KEY (task, episode)
);
CREATE TABLE facts (name TEXT PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "facts" VALUES('experiment','{"details": {"files": {}}, "env": {"cameras": 1, "size": 48, "steps": 3, "text": "push the point", "type": "toy"}, "policy": {"chunk_size": 50, "dim_feedforward": 256, "dim_model": 128, "dropout": 0.1, "dtype": null, "feedforward_activation": "relu", "input_features": {"observation.images.view0": {"shape": [3, 48, 48], "type": "VISUAL"}, "observation.state": {"shape": [2], "type": "STATE"}}, "kl_weight": 10, "latent_dim": 32, "n_action_steps": 4, "n_decoder_layers": 1, "n_encoder_layers": 1, "n_heads": 4, "n_obs_steps": 1, "n_vae_encoder_layers": 4, "normalization_mapping": {"ACTION": "MEAN_STD", "STATE": "MEAN_STD", "VISUAL": "MEAN_STD"}, "optimizer_fused": null, "optimizer_lr": 1e-05, "optimizer_lr_backbone": 1e-05, "optimizer_weight_decay": 0.0001, "output_features": {"action": {"shape": [2], "type": "ACTION"}}, "pre_norm": false, "pretrained_backbone_weights": null, "rename_map": {}, "replace_final_stride_with_dilation": false, "temporal_ensemble_coeff": null, "type": "act", "use_amp": false, "use_peft": false, "use_vae": false, "vision_backbone": "resnet18", "weights": "a0f10ad115c3be373eb0566e954ac9bd"}, "seed": 1000, "simulator": {"quickroll-standins": "0", "renderer": "none"}}');
INSERT INTO "facts" VALUES('threads','1');
INSERT INTO "facts" VALUES('origin','{}');
INSERT INTO "facts" VALUES('device','"cpu"');
INSERT INTO "facts" VALUES('policy_flags','{"path": "/home/ada/train/checkpoints/000001/pretrained_model"}');
INSERT INTO "facts" VALUES('unverifiable','""');
INSERT INTO "facts" VALUES('source','null');
CREATE TABLE usage (started REAL PRIMARY KEY, json TEXT NOT NULL);
INSERT INTO "usage" VALUES(1.79860524053309488298e+09,'{"startup": 0.7500841617584229, "wall": 0.8277149200439453, "notices": [{"text": "Cameras: observation.images.view0 \u2192 observation.images.view0", "kind": "progress", "severity": "info"}, {"text": "n_action_steps: 4", "kind": "progress", "severity": "info"}, {"text": "act runs in chunks, at batch size 1; the start-up check matched plain select_action. Shortcuts in use: faster ResNet layers, no repeated eval().", "kind": "progress", "severity": "info"}, {"text": "The model uses only 1 of the 2 cores, because the run has 1 worker, and each replica needs its own. --eval.threads=2 lets it use the rest, and changes the actions'' rounding.", "kind": "speed", "severity": "info"}, {"text": "Workers: 1; renderer: none; model on cpu, threads: 1", "kind": "progress", "severity": "info"}], "stop": null, "episodes": 2, "path": "in chunks, at batch size 1; the start-up check matched plain select_action. Shortcuts in use: faster ResNet layers, no repeated eval()", "cores": 2, "totals": {"reset": 0.0002763549999826864, "rendering": 0.00023448299998563016, "idle": 0.06674282600010883, "physics": 0.0004102449997844815, "episode": 0.06826564300001792, "refusals": 0, "calls": 2, "rows": 2, "policy": 0.06636457799993423, "main_cpu": 0.08231951100000146, "preprocessing": 0.0016503979999242802}}');
COMMIT;
