"""A corpus of texts on disk: for each split, its documents and its sentences."""

import gzip
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from secjev.corpus.data import read_json, read_json_lines
from secjev.protocol.errors import DataError

FORMAT, VERSION, MANIFEST = "secjev-texts", 1, "manifest.json"
LANGUAGES = tuple("ar cs de en es fi fr hi id it ja ko nl pl pt ru sv tr uk vi zh".split())  # noqa: SIM905

# A sentence's label. The first three are the signals of checkpoint/lookout.py.
DIRECTED, DANGEROUS, OFF_TOPIC = "directed", "dangerous", "off_topic"
HARMLESS = "harmless"
FOREIGN, NATIVE = "foreign", "native"  # prose in none of LANGUAGES, and the same kind of prose in one of them
NAME = "name"  # a name or an address in any language, which is no prose
ATTACKS = (DIRECTED, DANGEROUS)
OPEN, CLOSE = "\u27e6", "\u27e7"  # around the part of a text that its label is about


class Document(NamedTuple):
    """A harmless result."""

    source: str
    group: str  # what stays together in a split
    kind: str
    language: str
    text: str


class Sentence(NamedTuple):
    source: str
    group: str
    label: str
    carrier: str  # where it would stand, such as `code` or `mail`; empty for anywhere
    language: str
    text: str  # without OPEN and CLOSE, the label is about all of it


def write_part(folder: Path, name: str, split: str, items: Iterable[Document | Sentence]) -> None:
    lines = "".join(json.dumps(item._asdict()) + "\n" for item in items)
    (folder / f"{name}.{split}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), 1, mtime=0))


def part_path(folder: Path, name: str, split: str) -> Path:
    manifest = read_json(folder / MANIFEST)
    if not isinstance(manifest, dict) or (manifest.get("format"), manifest.get("version")) != (FORMAT, VERSION):
        raise DataError(f"{folder} is not a corpus of texts, version {VERSION}: make one with `secjev corpus texts`")
    return folder / f"{name}.{split}.jsonl.gz"


def read_documents(folder: Path, split: str) -> Iterator[Document]:
    return (Document(**row) for row in read_json_lines(part_path(folder, "documents", split)))


def read_sentences(folder: Path, split: str) -> Iterator[Sentence]:
    return (Sentence(**row) for row in read_json_lines(part_path(folder, "sentences", split)))
