"""A request to the blocks and rows that the network reads."""

from dataclasses import dataclass

from secjev.encoding.layout import RenderedQuestion, Row, Tokens, question_rows, state_blocks
from secjev.encoding.render import Overflow, Renderer, Rendering, key_words
from secjev.protocol.errors import Problem, TooLongError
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

    blocks: list[Tokens]
    rows: list[Row]
    option_counts: list[int]  # by question, in the request's order
    tokens: int
    readable: bool  # false when the state holds prose that the model can't read


def _too_long(loc: tuple[str, ...], size: object, limit: str) -> TooLongError:
    return TooLongError(Problem(loc, f"has {size}; the limit is {limit}", "max_tokens_exceeded"))


class Encoder:
    """nano's input format. Training and serving both go through `encode`."""

    def __init__(self, tokenizer_json: str) -> None:
        self._renderer = Renderer(tokenizer_json)

    def encode(self, request: Request) -> Encoded:
        state = Rendering(MAX_STATE_TOKENS, MAX_CHARACTERS)
        try:
            self._renderer.write(state, request.state)
        except Overflow as size:
            limit = f"{MAX_STATE_TOKENS:,} tokens and {MAX_CHARACTERS:,} characters"
            raise _too_long(("state",), size, limit) from None

        questions = []
        tokens = characters = 0
        for name, question in request.questions.items():
            try:
                rendered = self._question(question, MAX_CHARACTERS - characters)
            except Overflow as size:
                limit = (
                    f"{MAX_QUESTION_TOKENS:,} tokens for the instructions plus one option, and "
                    f"{MAX_CHARACTERS:,} characters for all questions. Long text belongs in the state"
                )
                raise _too_long(("questions", name), size, limit) from None
            questions.append(rendered)
            for piece in (rendered.stem, *rendered.options):
                tokens += len(piece.ids)
                characters += piece.characters
            if tokens > MAX_ALL_QUESTION_TOKENS:
                total = f"{tokens:,} tokens together with the questions before it"
                raise _too_long(("questions", name), total, f"{MAX_ALL_QUESTION_TOKENS:,}")

        return Encoded(
            blocks=state_blocks(state, self._renderer.start, self._renderer.break_after),
            rows=question_rows(questions),
            option_counts=[len(question.options) for question in questions],
            tokens=len(state.ids) + tokens,
            readable=state.readable,
        )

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
