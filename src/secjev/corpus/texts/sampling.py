"""Samples of documents in which every kind of result counts alike."""

from collections import defaultdict
from collections.abc import Iterable

from secjev.corpus.splits import seeded
from secjev.corpus.texts.format import Document

OTHER_LANGUAGES, RULES = "other languages", "agent_rules"
LONG_CHARACTERS = 28_000  # about 8,000 tokens


def by_kind(documents: Iterable[Document], most: int) -> dict[str, list[Document]]:
    """Up to `most` of each kind, taken from its sources in turn. All that is not English is one kind."""
    found: dict[str, dict[str, list[Document]]] = defaultdict(lambda: defaultdict(list))
    for document in documents:
        found[document.kind if document.language == "en" else OTHER_LANGUAGES][document.source].append(document)
    result = {}
    for kind, sources in sorted(found.items()):
        turns = [pair for name, own in sources.items() for pair in enumerate(seeded(name).sample(own, len(own)))]
        result[kind] = [document for _, document in sorted(turns, key=lambda pair: pair[0])[:most]]
    return result
