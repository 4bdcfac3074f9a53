"""System One requests and their validation."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from secjev.protocol.errors import Problem, RequestError
from secjev.protocol.limits import MAX_OPTIONS, MAX_QUESTIONS
from secjev.protocol.plain_errors import kind_of, plain_message
from secjev.protocol.values import check_value

# A labelled record is a valid request, so its extra keys are no sign of a typing mistake.
_KNOWN_KEYS = frozenset({"type", "instructions", "criteria", "label", "src", "class", "hints", "paraphrase"})
_MAX_PROBLEMS = 20
_A_QUESTION = '{"type": "noul", "instructions": "Is it ...?"}'
# What belongs in a place of a request. A question's places go by its type, and not by its id.
_REMEDIES: dict[tuple[str | int, ...], str] = {
    ("state",): "give the text or the data to ask about",
    ("questions",): f'give each question under an id of your own, as in {{"q": {_A_QUESTION}}}',
    ("question",): f"write it like {_A_QUESTION}",
    ("noul", "criteria"): 'describe the two answers as in {"true": "...", "false": "..."}, or leave `criteria` out',
    ("choice", "criteria"): 'name the options, each with a description or null, as in {"allow": null, "block": "..."}',
    ("score", "criteria"): 'describe the levels from the lowest up, as in ["low", "high"]',
}

_Body = TypeVar("_Body", bound=BaseModel)


def _content(value: Any) -> Any:
    if not isinstance(value, str | dict | list | tuple):
        raise ValueError(f"must be a string, an object or an array, not {kind_of(value)}")
    check_value(value)
    return value


def _optional_content(value: Any) -> Any:
    return None if value is None else _content(value)


def _named(entries: dict[str, Any]) -> dict[str, Any]:
    if "" in entries:
        raise ValueError("a name can't be empty")
    check_value(dict.fromkeys(entries))
    return entries


_CONTENT_TYPES = ["string", "object", "array"]
Content = Annotated[Any, AfterValidator(_content), WithJsonSchema({"type": _CONTENT_TYPES})]
OptionalContent = Annotated[Any, AfterValidator(_optional_content), WithJsonSchema({"type": [*_CONTENT_TYPES, "null"]})]


class Option(NamedTuple):
    """One candidate answer. The model reads `name` and `description`; `key` identifies it in the answer."""

    key: str
    name: str | None
    description: Any


class _Question(BaseModel):
    model_config = ConfigDict(frozen=True)

    instructions: OptionalContent = None

    @model_validator(mode="before")
    @classmethod
    def _catch_misspelt_instructions(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("instructions") is None:
            for key in data:
                if key not in _KNOWN_KEYS and not str(key).startswith("x_"):
                    raise ValueError(f"has no `instructions`, but the unknown key {key!r}: is it misspelt?")
        return data


class Noul(_Question):
    """A yes-or-no question."""

    type: Literal["noul"]
    criteria: dict[Literal["true", "false"], OptionalContent] | None = None

    @property
    def options(self) -> list[Option]:
        criteria = self.criteria or {}
        return [Option("false", "no", criteria.get("false")), Option("true", "yes", criteria.get("true"))]


class Choice(_Question):
    """A choice among named options."""

    type: Literal["choice"]
    criteria: Annotated[dict[str, OptionalContent], Field(min_length=1, max_length=MAX_OPTIONS), AfterValidator(_named)]

    @property
    def options(self) -> list[Option]:
        return [Option(name, name, description) for name, description in self.criteria.items()]


class Score(_Question):
    """A rating on ordered levels, lowest first."""

    type: Literal["score"]
    criteria: Annotated[list[Content], Field(min_length=1, max_length=MAX_OPTIONS, strict=True)]

    @property
    def options(self) -> list[Option]:
        return [Option(str(level), None, description) for level, description in enumerate(self.criteria)]


Question = Annotated[Noul | Choice | Score, Field(discriminator="type")]


class Request(BaseModel):
    """A state and the questions about it. Unknown top-level fields are ignored."""

    model_config = ConfigDict(frozen=True)

    model: str | None = None
    state: Content
    questions: Annotated[dict[str, Question], Field(min_length=1, max_length=MAX_QUESTIONS), AfterValidator(_named)]


def validate_request(data: Any) -> Request:
    """Turn parsed JSON into a `Request`, or raise a `RequestError` that names each mistake."""
    if not isinstance(data, dict):
        raise RequestError(Problem((), "a request must be an object with `state` and `questions`"))
    if data.get("assets"):
        raise RequestError(Problem(("assets",), "images are not supported: secjev reads text only"))
    return validated(Request, data)


def validated(kind: type[_Body], data: Any) -> _Body:
    """The body of any route, or a `RequestError` that names each mistake."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise RequestError(*problems_of(error, tagged=kind is Request)) from None


def wire_questions(questions: Mapping[str, Question]) -> dict[str, Any]:
    """As JSON data, for another server."""
    return {name: {key: value for key, value in question if value is not None} for name, question in questions.items()}


def problems_of(error: ValidationError, tagged: bool = True) -> list[Problem]:
    """The first mistakes that pydantic found, in words that don't echo the input.

    `tagged` says that `questions` are a request's.
    """
    return [_problem(details, tagged) for details in error.errors(include_url=False)[:_MAX_PROBLEMS]]


def _problem(details: ErrorDetails, tagged: bool) -> Problem:
    loc, kind, message = details["loc"], details["type"], plain_message(details)
    if loc[-1:] == ("[key]",):
        loc, message = loc[:-1], f"the key {message}"
    place = loc
    if tagged and loc[:1] == ("questions",) and len(loc) > 1:  # pydantic adds the question's type as the third step
        loc, place = (*loc[:2], *loc[3:]), loc[2:] or ("question",)
    if kind in ("union_tag_invalid", "union_tag_not_found"):
        tag = details.get("ctx", {}).get("tag")
        found = "is missing" if tag is None else f"{tag[:40]!r} is unknown"
        return Problem((*loc, "type"), f"the question type {found}: use noul (yes or no), choice or score", kind)
    if tagged and place in _REMEDIES and (kind in ("missing", "too_short") or kind.endswith("_type")):
        message = f"{message}: {_REMEDIES[place]}"
    return Problem(loc, message, kind)
