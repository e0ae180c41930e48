"""Tiny untrained stand-ins for the families that came with LeRobot 0.7, and the settings that use them."""

import json
from functools import partial
from types import SimpleNamespace

import torch

from tests.support.backbones import (
    CHUNK,
    QWEN_TOKENS,
    TINY,
    VOCABULARY,
    byte_tokenizer,
    pi,
    qwen_settings,
    save_qwen,
    save_wan,
)

CAMERA = "observation.images.view0"
FLOAT32 = {"dtype": torch.float32}
TEXT = TINY | {"vocab_size": VOCABULARY, "num_key_value_heads": 1, "head_dim": 16}


def stirred(build):
    """For a network with layers that start at zero, which would ignore every observation."""

    def build_and_stir(*arguments, **options):
        network = build(*arguments, **options)
        for weights in network.parameters():
            torch.nn.init.normal_(weights, std=0.1)
        return network

    return build_and_stir


def _cosmos3(folder, backbone):
    from lerobot.policies.cosmos3.configuration_cosmos3 import Wan2pt2VAEConfig

    byte_tokenizer(QWEN_TOKENS.values()).save_pretrained(folder)
    return {
        "mot_backbone": backbone,
        "tokenizer_name": str(folder),
        "vae": Wan2pt2VAEConfig(base_dim=4, decoder_base_dim=4, num_res_blocks=1),
        "view_size": (64, 64),
        "view_description": "",
        "fps": 20.0,
        "chunk_size": 8,
        "n_action_steps": 4,
        "num_inference_steps": 2,
    }


def cosmos3_nano(folder, monkeypatch):
    from lerobot.policies.cosmos3.configuration_cosmos3 import Qwen3VLMoTConfig

    settings = qwen_settings(folder / "qwen", "Qwen3")
    del settings["vision_config"]["fullatt_block_indexes"]
    return _cosmos3(folder, Qwen3VLMoTConfig(**settings))


def cosmos3_edge(folder, monkeypatch):
    from lerobot.policies.cosmos3.configuration_cosmos3 import Nemotron3DenseVLMoTConfig

    rope = {"rope_type": "default", "rope_theta": 10_000.0, "mrope_section": [4, 2, 2]}
    projector = dict.fromkeys(("input_hidden_size", "merger_intermediate_size", "out_hidden_size"), 32)
    text = TEXT | {"rope_parameters": rope}
    return _cosmos3(folder, Nemotron3DenseVLMoTConfig(text_config=text, vision_config=TINY, projector_config=projector))


def dm05(folder, monkeypatch):
    from lerobot.policies.dm05 import modeling_dm05 as modeling
    from transformers import Gemma3Config, Gemma3ImageProcessor, Gemma3Processor, Gemma3TextConfig

    config_class, network_class = modeling.import_dm05_core()
    monkeypatch.setattr(modeling, "import_dm05_core", lambda: (config_class, stirred(network_class)))
    tokenizer = byte_tokenizer()
    tokenizer._set_model_specific_special_tokens({"boi_token": "<boi>", "eoi_token": "<eoi>", "image_token": "<img>"})
    tokenizer.add_tokens(["<boi>", "<eoi>", "<img>"], special_tokens=True)
    chat = tokenizer.chat_template.replace("<|vision_start|><|image_pad|><|vision_end|>", "<boi>")
    images = Gemma3ImageProcessor(size={"height": 28, "width": 28})
    Gemma3Processor(images, tokenizer, chat_template=chat, image_seq_length=4).save_pretrained(folder)
    vlm = Gemma3Config(
        text_config=TEXT,
        vision_config=TINY | {"image_size": 28, "patch_size": 14},
        mm_tokens_per_image=4,
        image_token_index=tokenizer.image_token_id,
    )
    parts = {"vlm_config": vlm.to_dict(), "action_config": Gemma3TextConfig(**TEXT).to_dict()}
    core = {"core_config": {"model_type": "dexbotic_dm05", **parts}}
    return CHUNK | FLOAT32 | core | {"processor_name_or_path": str(folder), "diffusion_steps": 3}


def fineart_vla(folder, monkeypatch):
    return pi("pi05", folder, monkeypatch) | {"enable_fast_action_loss": False}


class _StandInVideoVae(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = torch.nn.Conv3d(3, 96, (1, 32, 32), stride=(4, 32, 32), dtype=torch.bfloat16)

    def encode(self, video):
        return self.patches(video)

    encode_task = encode


def flux3(folder, monkeypatch):
    """Its video encoder needs NATTEN, which no extra of LeRobot installs. This one is a convolution."""
    from lerobot.policies.flux3 import modeling_flux3 as modeling

    vae = _StandInVideoVae()
    monkeypatch.setattr(modeling, "load_video_vae", lambda *_, **__: vae)
    monkeypatch.setattr(modeling, "build_action_dit", stirred(modeling.build_action_dit))
    sizes = {"hidden_size": 32, "num_heads": 2, "depth": 1, "depth_single_blocks": 1, "axes_dim": [4] * 4}
    return FLOAT32 | {
        "text_encoder_id": save_qwen(folder, "Qwen3", layers=32),  # It reads every fourth of that many.
        "text_fixed_length": 40,
        "dit_config": sizes | {"context_in_dim": 8 * 32},
        "camera_layout": "single",
        "canvas_hw": (64, 64),
        "chunk_size": 20,
        "n_action_steps": 4,
        "num_inference_steps": 2,
        "normalization_stats": {part: {"q01": [-0.5] * 2, "q99": [0.5] * 2} for part in ("state", "action")},
    }


def g05(folder, monkeypatch):
    """With its flow head. The other one decodes only the tokens that a trained model gives."""
    from lerobot.configs import NormalizationMode
    from lerobot.policies.g05 import modeling_g05 as modeling

    tokenizer = byte_tokenizer(QWEN_TOKENS.values())
    tokenizer.save_pretrained(folder / "hf_processor")
    listing = folder / "hf_processor" / "tokenizer_config.json"
    added = {
        number: {"content": token.content, "special": True} for number, token in tokenizer.added_tokens_decoder.items()
    }
    listing.write_text(json.dumps(json.loads(listing.read_text()) | {"added_tokens_decoder": added}))
    backend = modeling._native_backend
    monkeypatch.setattr(modeling, "_native_backend", lambda config, saved_in: backend(config, saved_in or folder))

    rope = {"rope_type": "default", "rope_theta": 10_000.0, "mrope_section": [4, 2, 2], "partial_rotary_factor": 1.0}
    text = TEXT | {"rms_norm_eps": 1e-6, "max_position_embeddings": 512, "rope_parameters": rope}
    text |= {"layer_types": ["full_attention"]}
    vision = {"depth": 1, "num_heads": 2, "patch_size": 16, "temporal_patch_size": 2, "spatial_merge_size": 2}
    vision |= dict.fromkeys(("hidden_size", "intermediate_size", "out_hidden_size"), 32)
    flow = {"time_convention": "pi_convention", "zero_pad_action_target": False}
    model = {
        "vlm": text,
        "action_expert": text | {"input_dim": 20, "output_dim": 20},
        "vision": vision | {"num_position_embeddings": 16},
        "fm": flow | {"horizon_steps": 6, "action_dim": 20, "num_inference_steps": 3},
        "ar": {"max_new_tokens": 4},
        "AT_CONFIG": {"model_arch": {"codebook_size": 8, "n_codebooks": 1}, "parts_meta": {"right_control": 9}},
        "proprio_dim": 20,
        "pad_token_id": 0,
        "eos_token_id": 0,
        "image_token_index": tokenizer.convert_tokens_to_ids("<|image_pad|>"),
    }
    robot = {"embodiment": "toy", "state_slots": (10, 11), "action_slots": (10, 11)}
    robot |= {"camera_order": (CAMERA,), "camera_sizes": {CAMERA: (64, 64)}}
    head = {"action_head": "flow", "continuous_action": True, "discrete_action": False}
    robot["normalization_mapping"] = dict.fromkeys(("STATE", "ACTION"), NormalizationMode.MEAN_STD)
    return CHUNK | robot | head | {"author_model_config": model, "pretrained_path": folder}


def lawam(folder, monkeypatch):
    """It takes only a name on the Hub for its backbone, and a folder in the working directory looks like one."""
    from lerobot.policies.lawam import modeling_lawam as modeling
    from lerobot.policies.lawam.configuration_lawam import LaWAMConfig

    save_qwen(folder, "Qwen3")
    monkeypatch.chdir(folder.parent)
    in_float32 = partial(modeling.LatentWorldPolicyConfig, vlm_dtype=torch.float32)  # Bfloat16 needs CUDA's autocast.
    monkeypatch.setattr(modeling, "LatentWorldPolicyConfig", in_float32)
    monkeypatch.setattr(LaWAMConfig, "_runtime_dataset_meta", SimpleNamespace(fps=20), raising=False)
    widths = ("lam_dim", "dinov3_hidden_size", "dinov3_intermediate_size", "flow_hidden_dim", "flow_vlm_dim")
    heads = ("lam_num_heads", "dinov3_num_attention_heads", "flow_attention_heads")
    layers = ("lam_enc_layers", "lam_dec_layers", "dinov3_num_hidden_layers", "flow_num_layers")
    sizes = dict.fromkeys(widths, 32) | dict.fromkeys((*heads, *layers), 2) | {"lam_image_hw": (64, 64)}
    return CHUNK | sizes | {"base_vlm": folder.name, "action_horizon": 6, "flow_num_inference_steps": 3}


def lingbot_vla_v2(folder, monkeypatch):
    from lerobot.policies.lingbot_vla_v2.configuration_lingbot_vla_v2 import SlotMapping

    def slots(feature):
        return {f"{feature}.arm.position": SlotMapping([{feature: {"start": 0, "end": 2}}])}

    widths = ("expert_hidden_size", "expert_intermediate_size", "token_moe_intermediate_size")
    sizes = dict.fromkeys((*widths, "token_shared_intermediate_size"), 32)
    sizes |= {"action_num_attention_heads": 2, "action_num_key_value_heads": 1, "action_head_dim": 16}
    experts = {"token_moe_layers": [0], "token_num_experts": 4, "token_top_k": 2}
    images = dict.fromkeys(("image_min_pixels", "image_max_pixels"), 56 * 56) | {"resize_imgs_with_padding": (56, 56)}
    robot = {"state_slots": slots("observation.state"), "action_slots": slots("action")}
    backbone = {"tokenizer_path": save_qwen(folder, "Qwen3", layers=2), "num_steps": 3}
    return CHUNK | FLOAT32 | sizes | experts | images | robot | backbone


def longwam(folder, monkeypatch):
    save_wan(folder)
    video = {"num_attention_heads": 2, "attention_head_dim": 24, "num_layers": 1, "in_channels": 48, "out_channels": 48}
    return FLOAT32 | {
        "video_config": video | dict.fromkeys(("text_dim", "freq_dim", "ffn_dim"), 32),
        "vae_config": json.loads((folder / "vae" / "config.json").read_text()),
        "text_encoder_config": json.loads((folder / "text_encoder" / "config.json").read_text()),
        "tokenizer_name": str(folder / "tokenizer"),
        "camera_keys": (CAMERA,),
        "camera_size": (32, 32),
        **dict.fromkeys(("action_dim", "proprio_dim", "num_inference_steps", "imagine_steps"), 2),
        **dict.fromkeys(("action_hidden_dim", "action_ffn_dim"), 32),
        **dict.fromkeys(("past_obs_steps", "future_video_steps"), 16),
        "action_horizon": 6,
        "n_action_steps": 4,
    }


def nat_vla(folder, monkeypatch):
    from transformers import Lfm2VlConfig, Lfm2VlImageProcessor, Lfm2VlProcessor

    tokenizer = byte_tokenizer(["<bos>", "<image>", "<|image_start|>", "<|image_end|>", "<|img_thumbnail|>"])
    tokenizer.bos_token = "<bos>"
    images = Lfm2VlImageProcessor(do_image_splitting=False, min_image_tokens=64, max_image_tokens=64)
    Lfm2VlProcessor(images, tokenizer).save_pretrained(folder / "vlm")
    text = TINY | {"vocab_size": VOCABULARY, "num_key_value_heads": 1, "layer_types": ["full_attention"]}
    loud = {"initializer_range": 0.5}  # So that its likeliest token depends on what it sees.
    vlm = Lfm2VlConfig(
        **loud,
        text_config=text | loud,
        vision_config=TINY,
        projector_hidden_size=32,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    encoder = {"channels": 1, "filters": 4, "compress": 2, "downsampling_ratios": [2, 2], "lstm_layers": 1}
    encoder |= dict.fromkeys(("kernel_size", "residual_kernel_size", "last_kernel_size"), 3) | {"latent_dim": 8}
    decoder = {"dim": 8, "intermediate_dim": 8, "group_norm_groups": 2, "num_blocks": 1, "attention_context": 4}
    decoder |= {"condition_embeddings": 1, "condition_id": 0}
    actions = {"time_horizon": 8, "group_width": 2, "encoder": encoder, "decoder": decoder}
    return FLOAT32 | {
        "vlm": str(folder),
        "vlm_config": vlm.to_dict(),
        "action_tokenizer_config": actions | {"quantizer": {"levels": [5, 5], "scales": [2, 1]}},
        "chunk_size": 8,
        "n_action_steps": 4,
    }


def praxis(folder, monkeypatch):
    """For its smallest robot, which has six joints. The sizes of its frames and their encoder are in LeRobot's code."""
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.policies.praxis.praxis_core import checkpoint, model, so101, vae

    for part in ("Encoder", "Decoder"):
        monkeypatch.setattr(vae, part, partial(getattr(vae, part), dim=4))
    monkeypatch.setattr(so101, "RESTRICT_SIDE", 96)
    monkeypatch.setattr(model.PraxisModel, "from_config", stirred(model.PraxisModel.from_config))
    save_qwen(folder, "Qwen3", layers=3)
    torch.save(vae.Autoencoder().state_dict(), folder / "vae.pth")

    def tower(**channels):
        projections = {name: {"c_in": size} for name, size in channels.items()}
        return {"depth": 1, "dense_blocks": [0], "positive_zero_residual_add": True, "input_projections": projections}

    backbone = {
        **dict.fromkeys(("dim", "timestep_dim", "dense_ffn_hidden"), 64),
        "num_registers": 1,
        "modulation_dtype": "float32",
        "attention": {"head_dim": 64, "num_kv_heads": 1, "flex_block_size": 128},
        "rope": {"effective_dim": 64, "base": 26_000_000, "efficient_cache_max": 1_000_000},
        "moe": {"expert_hidden": 8, "num_routed_experts": 2, "top_k_routed": 1, "routed_scaling_factor": 1.0},
        "encoder": tower(TextEncodingTensor=32, VideoTensor=4 * 48) | {"tap_blocks": [0]},
        "decoder": tower(VideoTensor=48) | {"unpatch_factor": [1, 2, 2], "modulation_dim": 64},
    }
    expert = {"dim": 64, "trunk_dim": 64, "head_dim": 64, "num_layers": 2, "num_heads": 1}
    expert |= {"action_patch_dim": 4 * 6, "proprio_patch_dim": 6, "max_chunks": 4, "max_action_tokens": 64}
    expert |= {"num_future_per_chunk": 2, "future_chunk_offset": "zero", "rope": checkpoint.EXPERT_TRUNK_ROPE}
    expert |= {"tap_norm": True, "clean_only_conditioning": False, "action_pos_table": False}
    statistics = {"action_q01": -0.01, "action_q99": 0.01, "proprio_mean": 0.0, "proprio_std": 0.01}
    network = {
        "format_version": 2,
        "embodiment": "so101",
        "backbone": backbone,
        "action_expert": expert,
        "chunking": {"action_chunk": 24, "n_chunks": 4, "latents_per_chunk": 6},
        "video": {"canvas": "tiles", "tile_height": 64, "tile_width": 96, "antialias": True},
        "text_encoder": {"blank_caption": "nothing"},
        "normalization": {name: [value] * 6 for name, value in statistics.items()},
    }
    parts = {"vae_id": str(folder / "vae.pth"), "text_encoder_id": str(folder)}
    inputs = {CAMERA: PolicyFeature(FeatureType.VISUAL, (3, 48, 48))}
    inputs["observation.state"] = PolicyFeature(FeatureType.STATE, (6,))
    features = {"input_features": inputs, "output_features": {"action": PolicyFeature(FeatureType.ACTION, (6,))}}
    return parts | features | {"model_config": network, "camera_keys": [CAMERA]}


def wall_oss_05(folder, monkeypatch):
    from transformers import Qwen2_5_VLConfig, Qwen2_5_VLProcessor

    settings = qwen_settings(folder, "Qwen2_5_", ["<|action|>", "<|propri|>", "<|im_start|>", "<|im_end|>"])
    action_token = Qwen2_5_VLProcessor.from_pretrained(folder).tokenizer.convert_tokens_to_ids("<|action|>")
    experts = {"experts": [{"hidden_size": 32, "intermediate_size": 32}] * 2, "dim_inputs": [32, 32]}
    head = {"action_hidden_size": 32, "noise_scheduler": {}, "action_token_id": action_token}
    backbone = {"vlm_config": Qwen2_5_VLConfig(**settings).to_dict() | experts | head}
    backbone |= {"pretrained_name_or_path": str(folder), "camera_key_mapping": {CAMERA: "face_view"}}
    return CHUNK | FLOAT32 | backbone
