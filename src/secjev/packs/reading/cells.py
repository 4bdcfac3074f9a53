"""Numbers and text as logs and spreadsheets spell them. What is ambiguous raises `ValueError`."""

import math
import re
from typing import Any

_UNSET = frozenset({"", "-", "?", "(empty)", "null", "none", "nan", "n/a"})
_GROUPED = re.compile(r"[1-9]\d{0,2}([,. '\xa0\u202f])\d{3}(\1\d{3})*")
_GROUPED_DECIMAL = re.compile(r"(-?[1-9]\d{0,2}([,. '\xa0\u202f])\d{3}(?:\2\d{3})*)(?!\2)[.,](\d+)")
_COLOUR = re.compile(r"\x1b\[[\d;:]*+[mK]")
_LARGEST = 1e100  # nothing that is computed from smaller numbers overflows


def cleaned(line: str) -> str:
    """Without what a terminal or a web page adds to a copy."""
    return _COLOUR.sub("", line).replace("\xa0", " ")


def text(cell: Any) -> str | None:
    """The cell without padding, or None if it is unset."""
    if cell is None:
        return None
    stripped = str(cell).strip()
    return None if stripped.lower() in _UNSET else stripped


def name(cell: Any) -> str:
    """An account or host name, where only a dash or nothing means unknown: `null` can be somebody's name."""
    return (str(cell).strip() or "-") if cell is not None else "-"


def number(cell: Any) -> float | None:
    """A finite number, or None if the cell is unset or infinite."""
    try:
        value = float(cell)
    except (ValueError, TypeError, OverflowError):
        if (spelled := text(cell)) is None:
            return None
        value = _local_number(spelled)
    if -_LARGEST < value < _LARGEST:
        return value
    if math.isfinite(value):
        raise ValueError(f"{value:.3g} is too large a number")
    return None


def _local_number(cell: str) -> float:
    if grouped := _GROUPED_DECIMAL.fullmatch(cell):
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3]}")
    if grouped := _GROUPED.fullmatch(cell.removeprefix("-")):
        if cell.count(",") == 1:
            raise ValueError(f"the comma in {cell!r} can mark decimals or thousands: save numbers with a point")
        return float(cell.replace(grouped[1], ""))
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"{cell[:40]!r} is not a number") from None


def count(cell: Any) -> int | None:
    """A whole number, where a separator before three digits can only mark thousands."""
    if cell is None or (type(cell) is int and -_LARGEST < cell < _LARGEST):
        return cell
    if type(cell) is str:
        if cell.isdecimal() and len(cell) < 100:
            return int(cell)
        if cell == "-":
            return None
        if grouped := _GROUPED.fullmatch(cell.strip()):
            return int(cell.replace(grouped[1], ""))
    value = number(cell)
    if value is not None and not value.is_integer():
        raise ValueError(f"{cell!r} is not a whole number")
    return None if value is None else int(value)


def required(value: Any, what: str) -> Any:
    if value is None:
        raise ValueError(f"{what} is missing")
    return value
