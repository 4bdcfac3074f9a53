"""A request to the blocks and rows that the network reads."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secjev.encoding.layout import Block, RenderedQuestion, Row, is_record, question_rows, state_blocks
from secjev.encoding.render import TEXT, Overflow, Renderer, Rendering, key_words
from secjev.encoding.structure import Structure, read_structure
from secjev.protocol.errors import too_long
from secjev.protocol.limits import (
    MAX_ALL_QUESTION_TOKENS,
    MAX_CHARACTERS,
    MAX_QUESTION_TOKENS,
    MAX_STATE_TOKENS,
)
from secjev.protocol.request import Question, Request


@dataclass(frozen=True)
class Encoded:
    """One request, ready for the network."""

    state: Rendering
    blocks: list[Block]
    rows: list[Row]
    option_counts: list[int]  # by question, in the request's order
    tokens: int
    readable: list[bool]  # by question: false when it holds prose that the model can't read
    structures: list[Structure]  # of a record: for each row, its one block and that row. Else empty


class TokenValues(NamedTuple):
    values: NDArray[np.float32]
    word_at: Callable[[int], tuple[int, int]]  # from a token's index to where its word starts and ends in the text


def _places(blocks: Sequence[Block]) -> NDArray[np.int64]:
    """For each of the blocks' tokens, its index in the state; -1 for a marker or a repeated key."""
    return np.concatenate([[*[-1] * (len(block) - len(block.covers)), *block.covers] for block in blocks])


class Encoder:
    """nano's input format. Training and serving both go through `encode`."""

    def __init__(self, tokenizer_json: str) -> None:
        self._renderer = Renderer(tokenizer_json)

    def encode(self, request: Request) -> Encoded:
        return self._laid_out(*self.render(request))

    def with_questions(self, encoded: Encoded, questions: Mapping[str, Question]) -> Encoded:
        """Other questions about the same state, which is not rendered again."""
        return self._laid_out(encoded.state, self._questions(questions))

    def _laid_out(self, state: Rendering, questions: list[RenderedQuestion]) -> Encoded:
        record = is_record(state)
        blocks = state_blocks(state, self._renderer.start, self._renderer.break_after, record)
        rows = question_rows(questions)
        return Encoded(
            state=state,
            blocks=blocks,
            rows=rows,
            option_counts=[len(question.options) for question in questions],
            tokens=len(state.ids) + sum(len(piece.ids) for q in questions for piece in (q.stem, *q.options)),
            readable=[all(piece.readable for piece in (q.stem, *q.options)) for q in questions],
            structures=[read_structure(blocks[0], row, self._renderer.spelling) for row in rows if record],
        )

    def marked_tokens(
        self, encoded: Encoded, marks: Mapping[str, Sequence[Sequence[int]]]
    ) -> dict[str, NDArray[np.bool_]]:
        """For each name, which of the blocks' tokens lie in its spans of the state's `flat_text`."""
        rendering, places = encoded.state, _places(encoded.blocks)
        marked = {name: np.zeros(len(places), np.bool_) for name in marks}
        for name, spans in marks.items():
            bounds = self._renderer.tokens_before(rendering, [offset for span in spans for offset in span])
            for start, end in zip(bounds[::2], bounds[1::2], strict=True):
                marked[name] |= (start <= places) & (places < end)
        return marked

    def in_last_text(self, encoded: Encoded, values: NDArray[np.float32]) -> TokenValues:
        """Of one value for each token of the blocks, those of the state's last string."""
        first, text, _ = encoded.state.texts[-1]
        own = values[_places(encoded.blocks) >= first][: encoded.state.roles[first:].count(TEXT)]
        return TokenValues(own, self._renderer.word_finder(text))

    def _state(self, value: Any) -> Rendering:
        state = Rendering(MAX_STATE_TOKENS, MAX_CHARACTERS)
        try:
            self._renderer.write(state, value)
        except Overflow as size:
            limit = f"{MAX_STATE_TOKENS:,} tokens and {MAX_CHARACTERS:,} characters"
            raise too_long(("state",), size, limit) from None
        return state

    def render(self, request: Request) -> tuple[Rendering, list[RenderedQuestion]]:
        """The request's tokens before they are laid out. Whatever is too long is refused here."""
        return self._state(request.state), self._questions(request.questions)

    def _questions(self, asked: Mapping[str, Question]) -> list[RenderedQuestion]:
        questions = []
        tokens = characters = 0
        for name, question in asked.items():
            try:
                rendered = self._question(question, MAX_CHARACTERS - characters)
            except Overflow as size:
                limit = (
                    f"{MAX_QUESTION_TOKENS:,} tokens for the instructions plus one option, and "
                    f"{MAX_CHARACTERS:,} characters for all questions. Long text belongs in the state"
                )
                raise too_long(("questions", name), size, limit) from None
            questions.append(rendered)
            for piece in (rendered.stem, *rendered.options):
                tokens += len(piece.ids)
                characters += piece.characters
            if tokens > MAX_ALL_QUESTION_TOKENS:
                total = f"{tokens:,} tokens together with the questions before it"
                raise too_long(("questions", name), total, f"{MAX_ALL_QUESTION_TOKENS:,}")
        return questions

    def _question(self, question: Question, characters: int) -> RenderedQuestion:
        def piece(marker: int, *values: object) -> Rendering:
            nonlocal characters
            out = Rendering(MAX_QUESTION_TOKENS, characters)
            out.mark(marker)
            for value in values:
                if value:
                    self._renderer.write(out, value)
            characters -= out.characters
            return out

        stem = piece(self._renderer.start, question.instructions)
        options = []
        for _, name, description in question.options:
            label = name and key_words(name) + (":" if description else "")
            options.append(piece(self._renderer.option, label, description))
            if (size := len(stem.ids) + len(options[-1].ids)) > MAX_QUESTION_TOKENS:
                raise Overflow(f"{size:,} tokens")
        return RenderedQuestion(stem, options)
