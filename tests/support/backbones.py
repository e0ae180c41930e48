"""Tiny untrained stand-ins for the Hub models that the larger families build on, and the settings that use them."""

import importlib
import json
import string
from types import SimpleNamespace

import torch

from tests.support.processes import require
from tests.support.reference import ON_0_6

SMOLVLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
TINY = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
CHUNK = {"chunk_size": 6, "n_action_steps": 4}
VOCABULARY = 640  # Bytes, special tokens, and room for those that a family adds.
QWEN_TOKENS = {
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
}
CHAT = (
    "{% for turn in messages %}{{ turn.role }}:{{ turn.content if turn.content is string }}"
    "{% for part in turn.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}"
    "{% endfor %}{% endfor %}"
)


def in_float32(older_name):
    return {older_name: "float32"} if ON_0_6 else {"dtype": torch.float32}


def byte_tokenizer(special_tokens=()):
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import Qwen2Tokenizer

    letters = {letter: number for number, letter in enumerate(["<|endoftext|>", *sorted(ByteLevel.alphabet())])}
    tokenizer = Qwen2Tokenizer(vocab=letters, merges=[], chat_template=CHAT)
    tokenizer.add_tokens(list(special_tokens), special_tokens=True)
    return tokenizer


def qwen_settings(folder, version, special_tokens=()):
    """Saves the processor of a Qwen-VL, and returns the arguments of its config."""
    import transformers

    tokenizer = byte_tokenizer([*QWEN_TOKENS.values(), *special_tokens])
    size = {"shortest_edge": 56 * 56, "longest_edge": 112 * 112}
    images = transformers.Qwen2VLImageProcessor(patch_size=14, size=size)
    videos = transformers.Qwen3VLVideoProcessor() if version == "Qwen3" else transformers.Qwen2VLVideoProcessor()
    getattr(transformers, f"{version}VLProcessor")(images, tokenizer, videos, chat_template=CHAT).save_pretrained(
        folder
    )
    images.save_pretrained(folder)
    videos.save_pretrained(folder)
    rope = {"rope_type": "default", "rope_theta": 10_000.0, "mrope_section": [4, 2, 2]}
    text = TINY | {"vocab_size": VOCABULARY, "num_key_value_heads": 1, "head_dim": 16, "rope_parameters": rope}
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 32}
    vision |= {"patch_size": 14, "deepstack_visual_indexes": [0], "fullatt_block_indexes": [0]}
    tokens = {name: tokenizer.convert_tokens_to_ids(token) for name, token in QWEN_TOKENS.items()}
    return {"text_config": text | {"bos_token_id": 0, "eos_token_id": 0}, "vision_config": vision, **tokens}


def save_qwen(folder, version, layers=1):
    import transformers

    settings = qwen_settings(folder, version)
    settings["text_config"]["num_hidden_layers"] = layers
    config = getattr(transformers, f"{version}VLConfig")(**settings)
    getattr(transformers, f"{version}VLForConditionalGeneration")(config).save_pretrained(folder)
    return str(folder)


def save_wan(folder):
    from diffusers import AutoencoderKLWan
    from transformers import T5Tokenizer, UMT5Config, UMT5EncoderModel

    latents = {"z_dim": 48, "latents_mean": [0.0] * 48, "latents_std": [1.0] * 48}
    patches = {"patch_size": 2, "in_channels": 12, "out_channels": 12, "scale_factor_spatial": 16}
    AutoencoderKLWan(base_dim=4, num_res_blocks=1, **latents, **patches).save_pretrained(folder / "vae")
    config = UMT5Config(vocab_size=128, d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2)
    UMT5EncoderModel(config).save_pretrained(folder / "text_encoder")
    pieces = [(piece, -1.0) for piece in ["<pad>", "</s>", "<unk>", *"▁abcdefghijklmnopqrstuvwxyz"]]
    T5Tokenizer(vocab=pieces, extra_ids=0).save_pretrained(folder / "tokenizer")
    return str(folder)


def save_tokenizer(folder):
    from tokenizers import Regex, Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    letters = {letter: number for number, letter in enumerate(["<pad>", *string.printable])}
    tokenizer = Tokenizer(models.WordLevel(letters, unk_token="<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex("."), "isolated")
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)
    return str(folder)


def pi(family, folder, monkeypatch):
    """Their sizes and their tokenizer's name are written into LeRobot's code."""
    from transformers import AutoTokenizer

    modeling = importlib.import_module(f"lerobot.policies.{family}.modeling_{family}")
    paligemma, tokenizer = modeling.PaliGemmaForConditionalGenerationWithPiGemma, AutoTokenizer.from_pretrained

    def small_paligemma(config):
        config.vision_config.update(TINY | {"projection_dim": 32, "image_size": 28})
        return paligemma(config=config)

    save_tokenizer(folder)
    gemma = modeling.GemmaConfig(width=32, depth=2, mlp_dim=32, num_heads=8, num_kv_heads=1, head_dim=8)
    monkeypatch.setattr(modeling, "get_gemma_config", lambda variant: gemma)
    monkeypatch.setattr(modeling, "PaliGemmaForConditionalGenerationWithPiGemma", small_paligemma)
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", lambda *_, **__: tokenizer(folder))
    return CHUNK | {"image_resolution": (28, 28), "num_inference_steps": 3}


def smolvla(folder, monkeypatch):
    from transformers import AutoConfig, AutoProcessor

    try:
        config, processor = AutoConfig.from_pretrained(SMOLVLM), AutoProcessor.from_pretrained(SMOLVLM)
    except OSError:
        require(False, f"{SMOLVLM} cannot be downloaded")
    config.vision_config.update(TINY | {"image_size": 64})
    config.text_config.update(TINY | {"num_hidden_layers": 2, "num_key_value_heads": 1, "head_dim": 16})
    config.save_pretrained(folder)
    processor.save_pretrained(folder)
    return CHUNK | {
        "vlm_model_name": str(folder),
        "resize_imgs_with_padding": (64, 64),
        "num_vlm_layers": 2,
        "num_steps": 3,
    }


def multi_task_dit(folder, monkeypatch):
    from transformers import CLIPConfig, CLIPModel

    clip = folder / "clip"
    CLIPModel(CLIPConfig(text_config=TINY, vision_config=TINY | {"image_size": 48, "patch_size": 24})).save_pretrained(
        clip
    )
    names = dict.fromkeys(("vision_encoder_name", "text_encoder_name"), save_tokenizer(clip))
    sizes = {"hidden_dim": 32, "num_layers": 1, "num_heads": 2, "horizon": 8, "n_action_steps": 4}
    return names | sizes | {"image_crop_shape": None, "num_inference_steps": 3}


def xvla(folder, monkeypatch):
    vision = {
        "depths": [1] * 4,
        "embed_dim": [16] * 4,
        "num_heads": [2] * 4,
        "num_groups": [2] * 4,
        "projection_dim": 32,
    }
    text = {"d_model": 32, "vocab_size": 128, "encoder_layers": 1, "decoder_layers": 1}
    sizes = {"hidden_size": 32, "depth": 1, "num_heads": 2, "resize_imgs_with_padding": (64, 64)}
    return (
        CHUNK
        | sizes
        | {"florence_config": {"vision_config": vision, "text_config": text}, "tokenizer_name": save_tokenizer(folder)}
    )


def eo1(folder, monkeypatch):
    pixels = dict.fromkeys(("image_min_pixels", "image_max_pixels"), 56 * 56)
    return CHUNK | pixels | {"vlm_base": save_qwen(folder, "Qwen2_5_"), "num_denoise_steps": 3}


def evo1(folder, monkeypatch):
    from transformers import InternVLConfig, InternVLModel

    tokenizer = byte_tokenizer(["<IMG_CONTEXT>", "<img>", "</img>"])
    tokenizer.save_pretrained(folder)
    config = InternVLConfig(
        vision_config=TINY | {"image_size": [56, 56]},
        text_config=TINY | {"model_type": "qwen2", "vocab_size": VOCABULARY, "num_key_value_heads": 1},
        image_token_id=tokenizer.convert_tokens_to_ids("<IMG_CONTEXT>"),
        image_seq_length=4,
    )
    InternVLModel(config).save_pretrained(folder)
    sizes = dict.fromkeys(("embed_dim", "hidden_dim", "state_hidden_dim"), 32) | {"num_heads": 2, "num_layers": 1}
    return CHUNK | sizes | {"vlm_model_name": str(folder), "image_resolution": (56, 56), "num_inference_timesteps": 3}


def vla_jepa(folder, monkeypatch):
    head = {"action_model_type": "DiT-test", "action_hidden_size": 16, "action_num_layers": 2}
    return CHUNK | head | {"qwen_model_name": save_qwen(folder, "Qwen3"), "enable_world_model": False}


def wall_x(folder, monkeypatch):
    from lerobot.policies.wall_x.qwen_model import Qwen2_5_VLConfig
    from safetensors.torch import save_file

    settings = qwen_settings(folder, "Qwen2_5_", ["<|action|>", "<|propri|>", "<|im_start|>", "<|im_end|>"])
    experts = [{"hidden_size": 32, "intermediate_size": 32, "hidden_act": "silu"}] * 2
    settings["text_config"] |= {"mlp_moe": True, "num_experts": 2, "experts": experts, "dim_inputs": [32, 32]}
    settings["text_config"]["dof_config"] = {"arm": 20}
    Qwen2_5_VLConfig(**settings, agent_pos_config={"arm": 20}).save_pretrained(folder)
    save_file({"unused": torch.zeros(1)}, folder / "model.safetensors")
    return CHUNK | {"pretrained_name_or_path": str(folder)}


def groot(folder, monkeypatch):
    from lerobot.policies.groot import groot_n1_7, processor_groot

    qwen = save_qwen(folder / "qwen", "Qwen3")
    monkeypatch.setattr(processor_groot, "GROOT_N1_7_BACKBONE_MODEL", qwen)
    attention = {"num_layers": 2, "num_attention_heads": 2, "attention_head_dim": 16}
    defaults = groot_n1_7.GR00T_N1_7_DEFAULTS
    config = groot_n1_7.GR00TN17Config(
        model_name=qwen,
        select_layer=1,
        **dict.fromkeys(("backbone_embedding_dim", "hidden_size", "input_embedding_dim"), 32),
        diffusion_model_cfg=defaults["diffusion_model_cfg"] | attention | {"output_dim": 32},
        vl_self_attention_cfg=defaults["vl_self_attention_cfg"] | attention,
    )
    groot_n1_7.GR00TN17(config).save_pretrained(folder / "base")
    return {"base_model_path": str(folder / "base"), "n_action_steps": 4}


def molmoact2(folder, monkeypatch):
    from lerobot.policies.molmoact2.molmoact2_hf_model.configuration_molmoact2 import MolmoAct2Config
    from lerobot.policies.molmoact2.molmoact2_hf_model.modeling_molmoact2 import MolmoAct2ForConditionalGeneration

    roles = {"image_patch_id": "<im_patch>", "image_col_id": "<im_col>", "image_low_res_id": "<im_low>"}
    roles |= {"image_start_token_id": "<im_start>", "image_end_token_id": "<im_end>"}
    named = ("low_res_im_start", "frame_start", "frame_end", "action_start", "action_end", "action_output")
    roles |= {f"{name.replace('_im_', '_image_')}_token_id": f"<{name}>" for name in named}
    tokenizer = byte_tokenizer([*roles.values(), "<|image|>"])
    tokenizer.save_pretrained(folder)
    (folder / "processor_config.json").write_text(
        '{"image_processor": {"size": {"height": 56, "width": 56}, "crop_mode": "resize"}}'
    )
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    config = MolmoAct2Config(
        vit_config=TINY | heads | {"image_default_input_size": (56, 56), "image_num_pos": 16},
        adapter_config=heads
        | {"vit_layers": (-1,), "hidden_size": 32, "intermediate_size": 32, "text_hidden_size": 32},
        text_config=TINY | heads | {"vocab_size": VOCABULARY},
        action_expert_config={"hidden_size": 32, "num_layers": 1, "num_heads": 2},
        flow_matching_num_steps=3,
        **{role: tokenizer.convert_tokens_to_ids(token) for role, token in roles.items()},
    )
    model = MolmoAct2ForConditionalGeneration(config)
    for weights in model.parameters():  # Its action head starts at zero, and would ignore every observation.
        torch.nn.init.normal_(weights, std=0.1)
    model.save_pretrained(folder)
    modes = dict.fromkeys(("action_mode", "inference_action_mode"), "continuous")
    return CHUNK | modes | {"checkpoint_path": str(folder), "normalize_gripper": True} | in_float32("model_dtype")


def groot_as_published(folder, monkeypatch):
    """NVIDIA's own layout, with the statistics beside the weights."""
    settings = groot(folder, monkeypatch)
    bounds = {"point": {"min": [-0.6, -0.6], "max": [0.6, 0.6], "mean": [0, 0], "std": [0.3, 0.3]}}
    parts = {"video": {"delta_indices": [0], "modality_keys": ["view0"]}}
    parts["state"] = {"delta_indices": [0], "modality_keys": ["point"]}
    parts["action"] = {"delta_indices": [0, 1, 2], "modality_keys": ["point"], "action_configs": [{"rep": "ABSOLUTE"}]}
    files = {
        "statistics.json": {"toy": {"state": bounds, "action": bounds}},
        "processor_config.json": {"processor_kwargs": {"modality_configs": {"toy": parts}}},
        "embodiment_id.json": {"toy": 3},
    }
    for name, content in files.items():
        (folder / "base" / name).write_text(json.dumps(content))
    return {"base_model_path": settings["base_model_path"], "embodiment_tag": "toy"}


def molmoact2_as_published(folder, monkeypatch):
    """Ai2's own layout, with the statistics and the length of a chunk under a tag."""
    molmoact2(folder, monkeypatch)
    bounds = {"q01": [-0.6, -0.6], "q99": [0.6, 0.6], "mask": [True, True], "names": ["x", "y"]}
    toy = {"action_stats": bounds, "state_stats": bounds, "action_horizon": 6, "n_action_steps": 3}
    (folder / "norm_stats.json").write_text(json.dumps({"metadata_by_tag": {"toy": toy}}))
    modes = dict.fromkeys(("action_mode", "inference_action_mode"), "continuous")
    return (
        modes
        | dict.fromkeys(in_float32("model_dtype"), "float32")
        | {"checkpoint_path": str(folder), "norm_tag": "toy"}
    )


def fastwam(folder, monkeypatch):
    from lerobot.policies.fastwam import configuration_fastwam as configuration
    from lerobot.policies.fastwam.wan import components

    monkeypatch.setattr(components, "WAN22_DIFFUSERS_MODEL_ID", save_wan(folder))
    sizes = {"hidden_dim": 48, "ffn_dim": 32, "text_dim": 32, "num_heads": 2, "attn_head_dim": 24, "num_layers": 1}
    return {
        "cameras": {"observation.images.view0": (3, 64, 64)},
        "image_size": (64, 64),
        "action_dim": 2,
        "proprio_dim": 2,
        "n_action_steps": 4,
        "num_inference_steps": 2,
        "base_model_id": None,
        **in_float32("torch_dtype"),  # In bfloat16 it needs CUDA's autocast.
        "text_encoder_model_id": str(folder),
        "tokenizer_model_id": str(folder / "tokenizer"),
        "video_dit_config": configuration.default_video_dit_config(2) | sizes,
        "action_dit_config": configuration.default_action_dit_config(2) | sizes,
    }


def lingbot_va(folder, monkeypatch):
    sizes = {"num_attention_heads": 2, "attention_head_dim": 24, "text_dim": 32, "ffn_dim": 32, "num_layers": 1}
    return sizes | {
        "wan_pretrained_path": save_wan(folder),
        "obs_cam_keys": ["observation.images.view0"],
        "height": 32,
        "width": 32,
        "frame_chunk_size": 2,
        "num_inference_steps": 2,
        "action_num_inference_steps": 2,
        "max_sequence_length": 32,
        "used_action_channel_ids": [0, 1],
    }


def pi0_fast(folder, monkeypatch):
    """Its action tokenizer is code on the Hub. This one turns any tokens into coefficients."""
    from transformers import AutoProcessor, AutoTokenizer

    load = AutoTokenizer.from_pretrained
    settings = pi("pi0_fast", folder, monkeypatch)
    del settings["num_inference_steps"]
    tokenizer = byte_tokenizer(["<bos>"])
    tokenizer.bos_token = "<bos>"
    tokenizer.save_pretrained(folder)
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", lambda *_, **__: _knowing_every_id(load(folder)))
    letters = SimpleNamespace(decode=lambda tokens: "".join(chr(int(token) % 21) for token in tokens))
    actions = SimpleNamespace(bpe_tokenizer=letters, min_token=-10, scale=10, save_pretrained=tokenizer.save_pretrained)
    monkeypatch.setattr(AutoProcessor, "from_pretrained", lambda *_, **__: actions)
    return settings | {"max_decoding_steps": 8, "temperature": 1.0, "validate_action_token_prefix": False}


def _knowing_every_id(tokenizer):
    """An untrained model emits any of PaliGemma's 257,152 tokens."""
    names = tokenizer.convert_ids_to_tokens
    tokenizer.convert_ids_to_tokens = lambda ids: names([one % 256 for one in ids])
    return tokenizer
