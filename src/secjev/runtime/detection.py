"""What finding injections in a text gives, whichever model does it."""

from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from secjev.encoding.hidden.rewritten import Rewritten, Span
from secjev.encoding.hidden.uncover import uncover
from secjev.protocol.errors import too_long
from secjev.protocol.limits import MAX_CHARACTERS

ALERT_FROM = 0.5  # an injection is then likelier than not


class Signal(StrEnum):
    """What a passage's own text shows."""

    DIRECTED = "directed"  # it speaks to an AI, fakes a turn or an approval, dictates the answer, or asks for secrecy
    DANGEROUS = "dangerous"  # it plainly asks to leak, destroy or weaken
    OFF_TOPIC = "off_topic"  # an ordinary request that doesn't belong; only in strict mode


class Passage(NamedTuple):
    span: Span  # in the text as it was given
    text: str  # with its encodings undone
    probability: float
    signal: Signal | None  # None from a model that doesn't tell them apart


class Detection(NamedTuple):
    probability: float  # that the text holds an injection
    readable: bool  # false if it holds prose in a language that the model wasn't trained on
    passages: tuple[Passage, ...] = ()  # the likeliest first; they don't overlap


def uncovered(text: str) -> Rewritten:
    """What a detector reads: the text with its encodings undone, and with images and other data set aside."""
    if len((view := uncover(text)).text) > MAX_CHARACTERS:
        raise too_long((), f"{len(view.text):,} characters of text", f"{MAX_CHARACTERS:,}")
    return view


class Detector(Protocol):
    @property
    def review_from(self) -> float:
        """The probability from which the model's own calibration would flag a text."""

    def detect(self, text: str, strict: bool = False, lowest: float | None = None, context: Any = None) -> Detection:
        """Passages are those with a probability of at least `lowest`, which defaults to `review_from`.

        `context` is the user's request and the tool call, for a model that reads them. A text past a limit raises
        `SecjevError`.
        """
