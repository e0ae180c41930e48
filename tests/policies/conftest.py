"""Settings that make each family small: LeRobot's own code around tiny untrained backbones."""

import importlib
import string

import pytest

from tests.support.processes import require

SMOLVLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
TINY = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
CHUNK = {"chunk_size": 6, "n_action_steps": 4}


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
        config.vision_config.update(TINY | {"projection_dim": 32})
        return paligemma(config=config)

    save_tokenizer(folder)
    gemma = modeling.GemmaConfig(width=32, depth=2, mlp_dim=32, num_heads=8, num_kv_heads=1, head_dim=8)
    monkeypatch.setattr(modeling, "get_gemma_config", lambda variant: gemma)
    monkeypatch.setattr(modeling, "PaliGemmaForConditionalGenerationWithPiGemma", small_paligemma)
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", lambda *_, **__: tokenizer(folder))
    return CHUNK | {"image_resolution": (28, 28), "num_inference_steps": 3}


def smolvla(folder):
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


def multi_task_dit(folder):
    from transformers import CLIPConfig, CLIPModel

    clip = folder / "clip"
    CLIPModel(CLIPConfig(text_config=TINY, vision_config=TINY | {"image_size": 48, "patch_size": 24})).save_pretrained(
        clip
    )
    names = dict.fromkeys(("vision_encoder_name", "text_encoder_name"), save_tokenizer(clip))
    sizes = {"hidden_dim": 32, "num_layers": 1, "num_heads": 2, "horizon": 8, "n_action_steps": 4}
    return names | sizes | {"image_crop_shape": None, "num_inference_steps": 3}


def xvla(folder):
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


@pytest.fixture
def small_settings(tmp_path, monkeypatch):
    folder = tmp_path / "backbone"
    gpt = dict.fromkeys(("gpt_input_dim", "gpt_output_dim", "gpt_hidden_dim"), 32) | {"gpt_n_layer": 1}
    makers = {
        "act": lambda: {"n_action_steps": 4},
        "diffusion": lambda: {"n_action_steps": 2, "n_obs_steps": 3},
        "multi_task_dit": lambda: multi_task_dit(folder),
        "smolvla": lambda: smolvla(folder),
        "pi0": lambda: pi("pi0", folder, monkeypatch),
        "pi05": lambda: pi("pi05", folder, monkeypatch),
        "xvla": lambda: xvla(folder),
        "vqbet": lambda: gpt | {"crop_shape": None, "pretrained_backbone_weights": None, "action_chunk_size": 3},
        "tdmpc": lambda: {"cameras": {}, "mlp_dim": 32, "n_gaussian_samples": 16, "n_elites": 4, "n_pi_samples": 4},
        "gaussian_actor": lambda: {"cameras": {}},
        "drifter": dict,
    }
    return lambda family: makers[family]()
