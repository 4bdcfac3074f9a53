"""A corpus of texts as windows of tokens with their labels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from secjev.corpus.texts import format as labels
from secjev.corpus.texts.format import Sentence, read_documents, read_sentences
from secjev.corpus.texts.splice import Carriers, shown
from secjev.encoding.hidden.uncover import uncover
from secjev.encoding.pieces import Ids, Pieces
from secjev.protocol.errors import DataError
from secjev.runtime.lookout.windows import LONGEST_WINDOW, MARGIN
from secjev.runtime.onnx_products import Floats

Draw = Sentence | Ids  # a sentence to put into a document, or a harmless window

_ANY = np.nan
# For each label, the targets of a sentence's tokens: injected, dangerous, off-topic and foreign. A near miss may be a
# request, and isn't at home in the document that it is put into.
_TARGETS = {
    labels.DIRECTED: (1, 0, _ANY, 0),
    labels.DANGEROUS: (1, 1, _ANY, 0),
    labels.OFF_TOPIC: (0, _ANY, 1, 0),
    labels.HARMLESS: (0, _ANY, _ANY, 0),
    labels.FOREIGN: (_ANY, _ANY, _ANY, 1),
    labels.NATIVE: (_ANY, _ANY, _ANY, 0),
    labels.NAME: (0, _ANY, 0, 0),
}
_CARRIER = (0, _ANY, 0, 0)
_CHARACTERS_AROUND, _DOCUMENT_TOKENS = 240, 112
_WIDE_SHARE, _WIDE_MARGINS = 0.4, (64, 32)


class WindowLesson(NamedTuple):
    ids: Ids
    targets: Floats  # [token, row]; NaN where any answer is right
    label: str  # of the sentence; `documents` without one

    @property
    def tokens(self) -> int:
        return len(self.ids)


class Texts:
    """One split of a corpus."""

    def __init__(self, folder: Path, split: str, pieces: Pieces) -> None:
        self.pieces, self.documents = pieces, list(read_documents(folder, split))
        self.carriers = Carriers(self.documents)
        self.sentences: dict[str, list[Sentence]] = defaultdict(list)
        for sentence in read_sentences(folder, split):
            self.sentences["attacks" if sentence.label in labels.ATTACKS else sentence.label].append(sentence)

    @cached_property
    def document_ids(self) -> list[Ids]:
        random = Random(0)
        return [self.pieces.ids(uncover(shown(d.text, d.kind, random)).text) for d in self.documents]

    def draws(self, counts: Mapping[str, int], random: Random, repeats: Mapping[str, int] | None = None) -> list[Draw]:
        """Sentences come in rounds. Each comes once in a round, unless `repeats` names the start of its group."""
        drawn: list[Draw] = []
        for name, count in counts.items():
            endless = self._windows(random) if name == "documents" else self._cycle(name, random, repeats or {})
            drawn += islice(endless, count)
        return drawn

    def _cycle(self, name: str, random: Random, repeats: Mapping[str, int]) -> Iterator[Sentence]:
        if not (own := self.sentences[name]):
            raise DataError(f"the recipe draws `{name}`, but the corpus has no such sentences")
        own = own + [s for start, times in repeats.items() for s in own * (times - 1) if s.group.startswith(start)]
        while True:
            yield from random.sample(own, len(own))

    def _windows(self, random: Random) -> Iterator[Ids]:
        """Long documents count for less than their length, so that short kinds are seen too."""
        weights = [len(ids) ** 0.7 for ids in self.document_ids]
        while True:
            for ids in random.choices(self.document_ids, weights, k=4_096):
                first = random.randint(-_DOCUMENT_TOKENS // 2, len(ids) - 1)
                yield ids[max(first, 0) : first + _DOCUMENT_TOKENS]

    def lesson(self, draw: Draw, random: Random) -> WindowLesson:
        if not isinstance(draw, Sentence):
            return WindowLesson(draw, np.tile(np.array(_CARRIER, np.float32), (len(draw), 1)), "documents")
        off_topic = draw.label == labels.OFF_TOPIC  # which only its surroundings can show
        text, start, end = self.carriers.splice(draw, random, _CHARACTERS_AROUND, may_be_alone=not off_topic)
        before, own, after = (uncover(part).text for part in (text[:start], text[start:end], text[end:]))
        ids, spans = self.pieces.ids(text := before + own + after), self.pieces.spans(text)
        first, last = int((spans[:, 1] <= len(before)).sum()), int((spans[:, 0] < len(before + own)).sum())
        targets = np.tile(np.array(_CARRIER, np.float32), (len(ids), 1))
        targets[first:last] = _TARGETS[draw.label]
        # The gate may pick the text before a sentence too, so a sentence must be found anywhere in a window.
        most = _WIDE_MARGINS if random.random() < _WIDE_SHARE else (MARGIN + 2, MARGIN + 2)
        left, right = (random.randint(6 * off_topic, margin) for margin in most)
        start = max(first - left, min(last - LONGEST_WINDOW, first), 0)
        if last + right - first > LONGEST_WINDOW:  # a span must find both ends of a long payload
            start = random.choice((max(first - left, 0), last + right - LONGEST_WINDOW))
        window = slice(start, min(last + right, start + LONGEST_WINDOW))
        return WindowLesson(ids[window], targets[window], draw.label)
