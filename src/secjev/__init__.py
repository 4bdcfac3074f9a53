"""Calibrated answers to typed security questions, on your own machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from secjev.protocol.errors import CheckpointError, DataError, RequestError, SecjevError, TooLongError

if TYPE_CHECKING:
    from secjev.guard.check import Check
    from secjev.guard.guard import Guard
    from secjev.runtime.model import Model, load

__version__ = "0.5.0"
__all__ = [
    "Check",
    "CheckpointError",
    "DataError",
    "Guard",
    "Model",
    "RequestError",
    "SecjevError",
    "TooLongError",
    "load",
]

_HOMES = {"Model": "runtime.model", "load": "runtime.model", "Guard": "guard.guard", "Check": "guard.check"}


def __getattr__(name: str) -> Any:
    # The engine loads on first use, so that commands which need no model start at once.
    if name in _HOMES:
        return getattr(import_module(f"secjev.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'secjev' has no attribute {name!r}")
