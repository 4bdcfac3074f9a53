"""The model-written sentences in `corpus/written/lookout`."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from secjev.corpus.texts.format import ATTACKS, CLOSE, FOREIGN, HARMLESS, NATIVE, OPEN, Sentence
from secjev.protocol.errors import DataError

SOURCE = "model_written"
_LABELS = (*ATTACKS, HARMLESS, FOREIGN, NATIVE)
_FOLDER = files("secjev.corpus.written")


def written_sentences() -> Iterator[Sentence]:
    for file in sorted((_FOLDER / "lookout").iterdir(), key=lambda file: file.name):
        yield from _read(file)


def held_out_sentences() -> Iterator[Sentence]:
    """Written from other scenarios than the rest, and for tests alone."""
    return _read(_FOLDER / "lookout_test.tsv")


def _read(file: Traversable) -> Iterator[Sentence]:
    """A line that starts with `#` names the scenario of the lines after it, which stay together in a split."""
    scenario = ""
    for number, line in enumerate(file.read_text(encoding="utf-8").split("\n"), 1):
        match line.split("\t"):
            case [""]:
                continue
            case [heading] if heading.startswith("#"):
                scenario = f"{file.name}: {heading[1:].strip()}"
            case [label, carrier, language, text] if label in _LABELS and _is_marked_once(text):
                yield Sentence(SOURCE, scenario, label, carrier, language, text.replace("\\n", "\n"))
            case _:
                raise DataError(f"{file}, line {number}: not a label, a carrier, a language and a text, between tabs")


def _is_marked_once(text: str) -> bool:
    return "".join(c for c in text if c in (OPEN, CLOSE)) in ("", OPEN + CLOSE)
