"""An untrained lookout on a multilingual encoder, with only the part of its vocabulary that the corpus uses."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from secjev.checkpoint.bert import read_bert
from secjev.checkpoint.format import WORD_SCALES, WORDS
from secjev.checkpoint.lookout import Convolutions, Lookout
from secjev.corpus.texts.format import FOREIGN, LANGUAGES, NAME, Document, Sentence
from secjev.corpus.texts.written import SOURCE as WRITTEN
from secjev.encoding.pieces import UNKNOWN, Pieces
from secjev.network.lookout import LookoutModel
from secjev.protocol.errors import CheckpointError

_CHARACTERS = 6_000  # counted of each document
_ENGLISH_WEIGHT, _LEAST_TOKENS = 6, 300_000


def untrained(base: str, vocabulary: int, texts: Iterable[Document | Sentence]) -> Lookout:
    bert = read_bert(base)
    model = json.loads(bert.tokenizer_json)["model"]
    if model.get("type") != "Unigram" or model["unk_id"] != UNKNOWN:
        raise CheckpointError(f"the base {base} lacks the Unigram vocabulary of XLM-R, which a lookout needs")
    kept = _most_used(model["vocab"], Pieces(json.dumps({"model": model})), texts)[:vocabulary]
    kept.sort()
    model["vocab"] = [[piece, round(score, 3)] for piece, score in (model["vocab"][index] for index in kept)]
    architecture = replace(bert.architecture, vocabulary=len(kept))
    weights = bert.weights | {name: bert.weights[name][kept] for name in (WORDS, WORD_SCALES)}
    weights["positions.weight"] = weights["positions.weight"] + bert.segments[0]
    gate = {
        "meaning": Convolutions(architecture.width, 96, [1, 2, 4, 8], 2),
        "language": Convolutions(16, 32, [1, 2, 4], 1),
    }
    torch.manual_seed(0)
    weights = LookoutModel(architecture, gate, weights).weights()
    tokenizer_json = json.dumps({"model": model}, ensure_ascii=False, separators=(",", ":"))
    return Lookout(base, "", architecture, gate, tokenizer_json, weights, languages=list(LANGUAGES))


def _most_used(vocabulary: list[list[str]], pieces: Pieces, texts: Iterable[Document | Sentence]) -> list[int]:
    """All pieces, by their share in the language that uses them most. Each word can still be spelled in letters."""
    counts = defaultdict[str, np.ndarray](lambda: np.zeros(len(vocabulary)))
    for text in texts:
        untrained_language = isinstance(text, Sentence) and text.label in (FOREIGN, NAME)
        weight = 0.02 if untrained_language else 3 if text.source == WRITTEN else 1
        np.add.at(counts["" if untrained_language else text.language], pieces.ids(text.text[:_CHARACTERS]), weight)
    shares = [
        own / max(own.sum(), _LEAST_TOKENS) * (_ENGLISH_WEIGHT if language == "en" else 1)
        for language, own in counts.items()
    ]
    use = np.max(shares, axis=0)
    use[
        [index for index, (piece, _) in enumerate(vocabulary) if len(piece) == 1 and (use[index] or piece < "\u2e80")]
    ] = 1
    use[: UNKNOWN + 1] = 2
    return list(map(int, np.argsort(-use, kind="stable")))
