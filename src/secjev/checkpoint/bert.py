"""Start a checkpoint from a pretrained BERT-style encoder in the Hugging Face layout."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from secjev.checkpoint.base import find_base, read_base_config
from secjev.checkpoint.format import RANGES, WORD_SCALES, WORDS, Architecture, Checkpoint, Weights, quantize_rows
from secjev.encoding.layout import KINDS, POSITIONS, STATE
from secjev.encoding.render import ROLES, TEXT
from secjev.encoding.structure import RELATIONS, TRAITS
from secjev.protocol.errors import CheckpointError

_LAYER_SOURCES = {
    "query": ["attention.self.query"],
    "key_value": ["attention.self.key", "attention.self.value"],
    "mix": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "up": ["intermediate.dense"],
    "down": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}
_REQUIRED = {"model_type": "bert", "hidden_act": "gelu", "max_position_embeddings": POSITIONS}
# Biases that start at zero take long to find their heads, so each layer's first heads start with these relations.
_FIRST_RELATIONS = ("same_word", "same_phrase", "same_container", "at_most", "key_above", "same_word", "under_key")
_FIRST_BIAS = 3


class Pretrained(NamedTuple):
    architecture: Architecture
    tokenizer_json: str
    weights: Weights  # under this project's names
    segments: NDArray[np.float32]  # the embeddings of BERT's two segments


def import_bert(base: str, seed: int, state_layers: int | None = None) -> Checkpoint:
    """An untrained pointer model on `base`."""
    bert = read_bert(base)
    layers = bert.architecture.layers
    architecture = replace(bert.architecture, state_layers=min(state_layers or layers, layers - 1))
    return Checkpoint(base, "", architecture, bert.tokenizer_json, bert.weights | _new_weights(bert, seed))


def read_bert(base: str) -> Pretrained:
    """`base` is a folder, or a Hub id with an optional `@revision`."""
    folder = find_base(base)
    config = read_base_config(folder)
    tokenizer_path, weights_path = paths = folder / "tokenizer.json", folder / "model.safetensors"
    if missing := [path.name for path in paths if not path.is_file()]:
        raise CheckpointError(f"the base {base} lacks {missing[0]}")
    for key, value in _REQUIRED.items():
        if config.get(key) != value:
            raise CheckpointError(f"the base {base} has {key} = {config.get(key)!r}; secjev needs {value!r}")
    architecture = Architecture(
        vocabulary=config["vocab_size"],
        width=config["hidden_size"],
        layers=config["num_hidden_layers"],
        state_layers=config["num_hidden_layers"],
        heads=config["num_attention_heads"],
        inner_width=config["intermediate_size"],
        norm_epsilon=config["layer_norm_eps"],
    )
    source = {n.removeprefix("bert."): w for n, w in safetensors.numpy.load_file(weights_path).items()}
    try:
        weights, segments = _renamed(source, architecture), source["embeddings.token_type_embeddings.weight"]
    except KeyError as error:
        raise CheckpointError(f"{weights_path} lacks the tensor {error}") from None
    return Pretrained(architecture, tokenizer_path.read_text(encoding="utf-8"), weights, segments)


def _renamed(source: Weights, architecture: Architecture) -> Weights:
    weights: Weights = {"positions.weight": source["embeddings.position_embeddings.weight"]}
    weights[WORDS], weights[WORD_SCALES] = quantize_rows(source["embeddings.word_embeddings.weight"])
    for kind in ("weight", "bias"):
        weights[f"embedding_norm.{kind}"] = source[f"embeddings.LayerNorm.{kind}"]
        for index in range(architecture.layers):
            for ours, theirs in _LAYER_SOURCES.items():
                parts = [source[f"encoder.layer.{index}.{name}.{kind}"] for name in theirs]
                weights[f"layers.{index}.{ours}.{kind}"] = np.concatenate(parts)
            weights |= {f"layers.{index}.{name}": np.ones(architecture.width, np.float32) for name in RANGES}
    return weights


def _new_weights(bert: Pretrained, seed: int) -> Weights:
    architecture, segments, random = bert.architecture, bert.segments, np.random.default_rng(seed)

    def noise(*shape: int, scale: float) -> np.ndarray:
        return random.normal(0, scale, shape).astype(np.float32)

    # States start as BERT's first segment and questions as its second. Keys and markers start apart from text.
    roles = noise(ROLES, architecture.width, scale=0.4 * float((bert.weights[WORDS] * bert.weights[WORD_SCALES]).std()))
    roles[TEXT] = 0
    kinds = [segments[int(kind // ROLES != STATE)] + roles[kind % ROLES] for kind in range(KINDS)]
    weights: Weights = {"kinds.weight": np.stack(kinds)}
    weights["traits"] = noise(TRAITS, architecture.width, scale=0.01)
    relations = np.zeros((architecture.heads, len(RELATIONS)), np.float32)
    for head, relation in zip(relations, _FIRST_RELATIONS, strict=False):
        head[RELATIONS.index(relation)] = _FIRST_BIAS
    for index in range(architecture.layers):
        weights[f"layers.{index}.relations"] = relations.copy()
    # Equal projections make the pointer start as a similarity, which the pretrained encoder already knows.
    projection = noise(architecture.pointer_width, architecture.width, scale=3 * architecture.width**-0.5)
    for name in ("pointer_query", "pointer_key"):
        weights[f"{name}.weight"] = projection.copy()
        weights[f"{name}.bias"] = np.zeros(architecture.pointer_width, np.float32)
    return weights
