"""What pydantic finds, in words that say what to change. They never quote a value, which could be a user's text."""

from typing import Any

from pydantic_core import ErrorDetails

_KINDS = (
    (bool, "true or false"),
    (int | float, "a number"),
    (str, "a string"),
    (dict, "an object"),
    (list | tuple, "an array"),
    (type(None), "null"),
)
# By pydantic's type of error. The blanks are filled from the error's context, and `found` is the kind of the value.
_MESSAGES = {
    "missing": "is missing",
    "extra_forbidden": "is not a known key: correct its spelling, or remove it",
    "literal_error": "must be {expected}",
    "enum": "must be {expected}",
    "too_short": "has {actual_length:,} entries, and needs at least {min_length:,}",
    "too_long": "has too many entries: give at most {max_length:,}",
    "string_too_short": "is too short: its length must be at least {min_length:,}",
    "greater_than": "must be above {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be below {lt}",
    "less_than_equal": "must be at most {le}",
    "finite_number": "must be a finite number",
    "string_unicode": "holds a lone surrogate, which is no character",
    "string_type": "must be a string, not {found}",
    "int_from_float": "must be a whole number",
    **dict.fromkeys(("int_type", "int_parsing"), "must be a whole number, not {found}"),
    **dict.fromkeys(("float_type", "float_parsing"), "must be a number, not {found}"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false, not {found}"),
    **dict.fromkeys(("list_type", "tuple_type", "set_type", "frozen_set_type"), "must be an array, not {found}"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "must be an object, not {found}"),
}


def kind_of(value: Any) -> str:
    """In JSON's terms."""
    return next((name for kind, name in _KINDS if isinstance(value, kind)), f"a Python {type(value).__name__}")


def plain_message(details: ErrorDetails) -> str:
    """It follows the name of the place, as in `state: is missing`."""
    if details["type"] == "too_short" and not details["input"]:
        return "is empty"
    if message := _MESSAGES.get(details["type"]):
        return message.format(found=kind_of(details["input"]), **details.get("ctx", {}))
    return details["msg"].removeprefix("Value error, ")
