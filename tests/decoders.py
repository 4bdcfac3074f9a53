"""Tiny decoders with random weights, and checkpoints in Kev's layout that PEFT itself has saved."""

import json

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from secjev.encoding.causal import KEV_MARKERS

ADDED = ["<|endoftext|>", "<think>", "</think>", "<tool_response>", *KEV_MARKERS]
_SIZES = {
    "vocab_size": 400, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2,
    "head_dim": 16, "initializer_range": 0.1, "tie_word_embeddings": True,
}  # fmt: skip
_HYBRID = {
    "model_type": "qwen3_5_text", "num_hidden_layers": 3, "linear_key_head_dim": 16, "linear_value_head_dim": 8,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
}  # fmt: skip
_STRETCHED = {
    "rope_type": "llama3", "rope_theta": 5e4, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}  # fmt: skip
KINDS = {
    "llama": {"model_type": "llama", "num_hidden_layers": 2, "rope_parameters": _STRETCHED},
    "qwen3": {"model_type": "qwen3", "num_hidden_layers": 2},
    "hybrid": _HYBRID,
}
REQUEST = {
    "state": {"host": "db1", "log": [f"port {number} is open" for number in range(6)]},
    "questions": {
        "open": {"type": "noul", "instructions": "Is a port open?"},
        "team": {"type": "choice", "instructions": "Who acts?", "criteria": {"ops": "On call", "dev": None, "no": ""}},
        "risk": {"type": "score", "instructions": "How bad is it, all things considered?", "criteria": ["low", "high"]},
    },
}


def make_base(folder, kind, seed=0, **changes):
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**_SIZES | KINDS[kind] | changes))
    for name, parameter in model.named_parameters():
        if "norm" in name:
            parameter.data += 0.2 * torch.randn_like(parameter)
        if name.endswith("A_log"):
            parameter.data -= 5  # so that a state outlasts a few tokens
    model.save_pretrained(folder)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=340, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([json.dumps(REQUEST), "public private exposed think"], trainer)
    tokenizer.add_special_tokens(ADDED[:1])
    tokenizer.add_tokens(ADDED[1:])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def make_checkpoint(folder, base, sharpness=1.0):
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModel

    torch.manual_seed(1)
    config = LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", init_lora_weights=False)
    get_peft_model(AutoModel.from_pretrained(base), config).save_pretrained(folder)
    head = {f"{side}.{part}": torch.randn(shape) * 0.1 * sharpness for side in "qk" for part, shape in _HEAD.items()}
    torch.save({"head": head, "base": str(base), "temperature": 1.3, "unknown": [1]}, folder / "head.pt")
    (folder / "tokenizer.json").write_bytes((base / "tokenizer.json").read_bytes())
    return folder


_HEAD = {"weight": (32, 64), "bias": (32,)}


def probabilities(model, *requests):
    from secjev.protocol.request import validate_request

    judged = model.judge([validate_request(request) for request in requests])
    return [p for own in judged for judgement in own for p in judgement.probabilities]
