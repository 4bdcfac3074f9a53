"""Which of a task's trained classes an option's words stand for."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from secjev.runtime.wording.lexicon import Lexicon, declared, plain, words

_NEGATIONS = frozenset({"not", "absent", "rather"})


class KnownOptions:
    def __init__(self, trained: Mapping[str, Sequence[str]], lexicon: Lexicon) -> None:
        self._trained, self._lexicon = trained, lexicon

    def listed(self, text: str) -> set[str]:
        """The classes that training gave this very name or description."""
        wanted = plain(text)
        return {name for name, texts in self._trained.items() if wanted in texts}

    def nearest(self, text: str, most_new_words: float) -> set[str]:
        """The classes of the nearest trained texts that are negated as this one is. None if too many words are new."""
        own = self._symbols(text)
        new = {symbol for symbol in own if not any(symbol in symbols for _, symbols in self._known)}
        if len(new) > most_new_words * len(own):
            return set()
        overlaps = [
            (len(own & symbols) / len(own | symbols), name)
            for name, symbols in self._known
            if own & symbols and bool(own & _NEGATIONS) == bool(symbols & _NEGATIONS)
        ]
        best = max(overlaps, default=(0, ""))[0]
        return {name for overlap, name in overlaps if overlap == best}

    @cached_property
    def _known(self) -> list[tuple[str, frozenset[str]]]:
        return [(name, self._symbols(text)) for name, texts in self._trained.items() for text in texts]

    def _symbols(self, text: str) -> frozenset[str]:
        passing = declared("forms")["passing"]
        return frozenset(term.symbol for term in self._lexicon.terms(words(text))).difference(passing)
