"""What a user can set about a verdict."""

from dataclasses import dataclass, replace
from typing import Any, Self

from secjev.protocol.errors import DataError


@dataclass(frozen=True)
class Tuning:
    """A setting that is None keeps its default, or the value of the tuning that this one is laid over."""

    strict: bool | None = None
    review_from: float | None = None
    alert_from: float | None = None
    allowed: frozenset[str] = frozenset()  # fingerprints

    def __post_init__(self) -> None:
        if not isinstance(self.strict, bool | None):
            raise DataError(f"strict must be true or false, not {self.strict!r}")
        for name in ("review_from", "alert_from"):
            value = getattr(self, name)
            if value is not None and (
                isinstance(value, bool) or not (isinstance(value, int | float) and 0 < value <= 1)
            ):
                raise DataError(f"{name} must be a number above 0 and at most 1, not {value!r}")

    def __or__(self, other: "Tuning") -> Self:
        changes: dict[str, Any] = {name: value for name, value in vars(other).items() if value is not None}
        changes["allowed"] = self.allowed | other.allowed
        return replace(self, **changes)


UNTUNED = Tuning()
