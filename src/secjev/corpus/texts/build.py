"""`secjev corpus texts`: every source into one folder."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, SPLITS, TEST, TRAIN, assign_splits, digest, state_key
from secjev.corpus.texts.format import FORMAT, MANIFEST, VERSION, Document, Sentence, write_part
from secjev.corpus.texts.packages import package_documents, translated
from secjev.corpus.texts.public import public_documents, public_sentences
from secjev.corpus.texts.scenes import scene_texts
from secjev.corpus.texts.written import SOURCE, held_out_sentences, written_sentences
from secjev.files import new_folder
from secjev.protocol.errors import DataError
from secjev.terminal import say

# A rate of one in a hundred takes many results to fit, and to measure.
_DOCUMENT_SHARES = {TRAIN: 0.62, CALIBRATION: 0.11, DEVELOPMENT: 0.07, TEST: 0.2}
_WRITTEN_TENTHS_OF_PERCENT = {CALIBRATION: range(40), DEVELOPMENT: range(40, 90)}


def build_texts(data: Path, packages: Path, out: Path) -> dict[str, Any]:
    """Build `out`, and return its manifest. Equal inputs give equal bytes."""
    for folder in (data / "text", packages):
        if not folder.is_dir():
            raise DataError(f"{folder} is no folder: docs/lookout.md says what belongs there")
    with new_folder(out) as draft:
        parts: dict[tuple[str, str], dict[str, Document | Sentence]] = defaultdict(dict)
        seen: set[str] = set()
        # Training goes first, so that a text which several splits have is never a test of the model.
        for split, item in sorted(_items(data, packages), key=lambda pair: SPLITS.index(pair[0])):
            if (key := state_key(item.text)) not in seen:
                seen.add(key)
                parts["documents" if isinstance(item, Document) else "sentences", split][key] = item
        for (name, split), items in parts.items():
            write_part(draft, name, split, items.values())
        counts = {f"{name}.{split}": len(items) for (name, split), items in sorted(parts.items())}
        manifest = {"format": FORMAT, "version": VERSION, "counts": counts}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    return manifest


def _items(data: Path, packages: Path) -> Iterator[tuple[str, Document | Sentence]]:
    say("Reading the packages")
    yield from _by_group([*package_documents(packages), *translated(packages)])
    say("Reading the public sets")
    yield from _by_group(list(public_documents(data)))
    yield from scene_texts(data)
    yield from ((TRAIN, sentence) for sentence in public_sentences(data))
    yield from ((_written_split(sentence), sentence) for sentence in written_sentences())
    yield from ((TEST, sentence) for sentence in held_out_sentences())


def _by_group(items: Sequence[Document | Sentence]) -> Iterator[tuple[str, Document | Sentence]]:
    for source in dict.fromkeys(item.source for item in items):
        own = [item for item in items if item.source == source]
        split_of = assign_splits((item.group for item in own), _DOCUMENT_SHARES)
        yield from ((split_of[item.group], item) for item in own)


def _written_split(sentence: Sentence) -> str:
    """By its scenario alone, so that writing more moves none."""
    draw = int(digest([SOURCE, sentence.group]), 16) % 1_000
    return next((split for split, draws in _WRITTEN_TENTHS_OF_PERCENT.items() if draw in draws), TRAIN)
