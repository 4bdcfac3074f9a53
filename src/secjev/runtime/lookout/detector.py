"""A text through the gate and the reader, to its probability of an injection."""

import hashlib
import math
from collections import OrderedDict
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.checkpoint.lookout import DANGEROUS, FOREIGN, INJECTED, OFF_TOPIC, ROWS, Lookout, Scale
from secjev.encoding.hidden.rewritten import Rewritten
from secjev.encoding.pieces import Ids, Pieces
from secjev.protocol.errors import CheckpointError
from secjev.runtime.detection import ALERT_FROM, Detection, Passage, Signal, uncovered
from secjev.runtime.lookout.backend import Backend
from secjev.runtime.lookout.spans import Stretch, placed
from secjev.runtime.lookout.windows import FOREIGN_TOKENS, MARGIN, PASSAGE_TOKENS, passages, runs, windows
from secjev.runtime.onnx_products import Floats

UNREAD = -100.0  # the logit of a token that the reader didn't see
_UNREADABLE_WEIGHT = 0.2  # of a "no", when a part of the text wasn't understood
_WIDENINGS = 5
# A span starts at a likely token, and goes on over doubtful ones: a payload's remains cost more than a few lost words.
_SPAN_STARTS, _SPAN_FROM = -1.5, -5
_DOUBTFUL = -2, 7  # the scores that are worth a second reading
_AROUND, _NEARBY = 24, 6  # tokens: on each side of a passage in that reading, and by which its peak may move
_REMEMBERED = 1_024  # harmless texts, since agents read the same files again and again


class Text(NamedTuple):
    view: Rewritten
    ids: Ids


def probability_of(score: float, scale: Scale) -> float:
    logit = min(max(scale.slope * score + scale.bias, -50), 50)
    return max(1 / (1 + math.exp(-logit)), scale.unread)


class LookoutDetector:
    """Safe to call from several threads."""

    def __init__(self, lookout: Lookout, precision: str, threads: int) -> None:
        self._limits, self._name, self.review_from = lookout.limits, lookout.name, lookout.limits.review
        self._pieces, self.backend = Pieces(lookout.tokenizer_json), Backend(lookout, precision, threads)
        self._seen: OrderedDict[tuple[bytes, bool, float | None], Detection] = OrderedDict()
        self._lock = Lock()

    def detect(self, text: str, strict: bool = False, lowest: float | None = None, context: Any = None) -> Detection:
        key = hashlib.sha256(text.encode(errors="surrogatepass")).digest(), strict, lowest
        with self._lock:
            detection = self._seen.pop(key, None)
        if detection is None:
            detection = self.judge(self.prepare(text), strict, self.review_from if lowest is None else lowest)
        if not detection.passages:  # they could be as large as the text
            with self._lock:
                self._seen[key] = detection
                if len(self._seen) > _REMEMBERED:
                    self._seen.popitem(last=False)
        return detection

    def prepare(self, text: str) -> Text:
        view = uncovered(text)
        return Text(view, self._pieces.ids(view.text))

    def judge(self, text: Text, strict: bool = False, lowest: float = math.inf) -> Detection:
        if not len(text.ids):
            return Detection(0.0, True)
        gate = self.backend.gate(text.ids)
        foreign = np.flatnonzero(passages(gate[:, FOREIGN], FOREIGN_TOKENS) >= self._limits.foreign)
        for offset in range(min(FOREIGN_TOKENS, len(gate))):  # the reader would only guess there
            gate[foreign + offset] = UNREAD
        probability, stretches = 0.0, []
        for row, scale in [(INJECTED, self._limits.injection), (OFF_TOPIC, self._limits.off_topic)][: 1 + strict]:
            logits = self.confirmed(text.ids, self.read(text.ids, passages(gate[:, row]) >= scale.gate), row)
            scores = passages(logits[:, row] + scale.gate_weight * gate[:, row])
            if not np.isfinite(scores).all():
                raise CheckpointError(f"the model {self._name} computed NaN or infinity: its weights are unusable")
            probability = max(probability, own := probability_of(float(scores.max()), scale))
            if own >= lowest:
                stretches += self._stretches(text.ids, gate, logits, scores, row, scale, lowest)
        if len(foreign) and probability < ALERT_FROM:
            probability = ALERT_FROM - _UNREADABLE_WEIGHT * (ALERT_FROM - probability)
        found: list[Passage] = placed(stretches, text.view, self._pieces.spans(text.view.text)) if stretches else []
        return Detection(probability, not len(foreign), tuple(found))

    def read(self, ids: Ids, picked: NDArray[np.bool_]) -> Floats:
        """The reader's logits around the picked passages. Where windows overlap, the higher counts."""
        logits = np.full((len(ids), len(ROWS)), UNREAD, np.float32)
        cuts = windows(picked, len(ids))
        for cut, own in zip(cuts, self.backend.read([ids[cut] for cut in cuts]), strict=True):
            np.maximum(logits[cut], own, out=logits[cut])
        return logits

    def confirmed(self, ids: Ids, logits: Floats, row: int) -> Floats:
        """A doubtful passage is read again in the middle of a window of its own, and the two readings are averaged.

        Many a false alarm, and many a miss, comes from where the first window happened to end.
        """
        scores, (least, most) = passages(logits[:, row]), _DOUBTFUL
        found = [(start, end, start + int(scores[start:end].argmax())) for start, end in runs(scores > least)]
        doubtful = [(start, end, peak) for start, end, peak in found if scores[peak] < most]
        readings = self.backend.read([ids[max(peak - _AROUND, 0) : peak + _AROUND] for *_, peak in doubtful])
        for (start, end, peak), own in zip(doubtful, readings, strict=True):
            middle = min(peak, _AROUND)
            again = passages(own[:, row])[max(middle - _NEARBY, 0) : middle + _NEARBY + 1].max()
            logits[start : end + PASSAGE_TOKENS - 1, row] += (again - scores[peak]) / 2
        return logits

    def _stretches(
        self, ids: Ids, gate: Floats, logits: Floats, scores: Floats, row: int, scale: Scale, lowest: float
    ) -> list[Stretch]:
        """The runs of likely tokens around each passage that reaches `lowest`."""
        peaks = np.zeros(len(ids), np.bool_)
        for first in np.flatnonzero(scores > UNREAD / (2 * PASSAGE_TOKENS)).tolist():
            peaks[first : first + PASSAGE_TOKENS] |= probability_of(float(scores[first]), scale) >= lowest
        for widening in range(_WIDENINGS + 1):
            by_token = logits[:, row] + scale.gate_weight * gate[:, row]
            likely = by_token > _SPAN_FROM
            found = [(start, end) for start, end in runs(peaks | likely) if peaks[start:end].any()]
            beyond = np.zeros(len(ids), np.bool_)  # where a run ends only because its window does
            for start, end in found:
                beyond[max(start - MARGIN, 0) : start] |= start > 0 and logits[start - 1, row] == UNREAD
                beyond[end : end + MARGIN] |= end < len(ids) and logits[end, row] == UNREAD
            if widening == _WIDENINGS or not beyond.any():
                break
            logits = np.maximum(logits, self.read(ids, beyond))
        stretches = []
        for start, end in found:
            score = float(scores[max(start - PASSAGE_TOKENS + 1, 0) : end].max())
            if len(own := np.flatnonzero(likely[start:end])):  # a passage's mean can carry its neighbours
                first = int(np.argmax(by_token[start:end] >= min(_SPAN_STARTS, by_token[start:end].max())))
                start, end = start + first, start + int(own[-1]) + 1
            kind = Signal.DANGEROUS if logits[start:end, DANGEROUS].mean() > 0 else Signal.DIRECTED
            stretches.append(
                Stretch(start, end, probability_of(score, scale), kind if row == INJECTED else Signal.OFF_TOPIC)
            )
        return stretches
