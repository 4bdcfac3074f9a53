"""A checkpoint in SecJev's layout on the real Qwen3.5-0.8B architecture, with random weights. It is for timing only."""

import math
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from secjev.checkpoint.decoder import head_shapes
from secjev.encoding.causal import KEV_MARKERS

CONFIG = {
    "vocab_size": 248_320, "hidden_size": 1_024, "intermediate_size": 3_584, "num_hidden_layers": 24,
    "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 6,
    "num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 256,
    "linear_num_key_heads": 16, "linear_num_value_heads": 16, "linear_key_head_dim": 128, "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4, "max_position_embeddings": 262_144, "tie_word_embeddings": True,
    "rope_parameters": {
        "rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
    },
}  # fmt: skip


def make(folder: Path) -> None:
    """Write `base` and `checkpoint`. The tokenizer is SmolLM2's, with Kev's markers."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("qwen3_5_text", **CONFIG), dtype=torch.bfloat16)
    for name, parameter in model.named_parameters():
        if name.endswith("dt_bias"):  # as Gated DeltaNet's authors start it, so that a state outlasts a token
            parameter.data.uniform_(math.log(0.001), math.log(0.1))
    model.save_pretrained(folder / "base")
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    tokenizer.add_tokens(list(KEV_MARKERS))
    adapted = get_peft_model(model.model, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    for name, parameter in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=0.002)
    adapted.save_pretrained(folder / "checkpoint")
    for name in ("base", "checkpoint"):
        tokenizer.save_pretrained(folder / name)
    width = CONFIG["hidden_size"]
    # A random network magnifies rounding. A faint head keeps conversion from taking that for drift: all is int8.
    head = {
        name: torch.empty(shape).uniform_(-1, 1) * 0.4 * width**-0.5
        for name, shape in head_shapes("pointer", width, 256).items()
    }
    # As a release has, so familiarity is timed too.
    (folder / "checkpoint" / "provenance.json").write_text('{"corpus": "SecJev-Corpus v1.0.0"}')
    torch.save({"head": head, "base": str(folder.resolve() / "base"), "lora": 16}, folder / "checkpoint" / "head.pt")
