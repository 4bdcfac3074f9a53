"""Calibrated answers to typed security questions, on your own machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from secjev.protocol.errors import CheckpointError, DataError, RequestError, SecjevError, TooLongError

if TYPE_CHECKING:
    from secjev.runtime.model import Model, load

__version__ = "0.3.0"
__all__ = ["CheckpointError", "DataError", "Model", "RequestError", "SecjevError", "TooLongError", "load"]


def __getattr__(name: str) -> Any:
    # The engine loads on first use, so that commands which need no model start at once.
    if name in ("Model", "load"):
        return getattr(import_module("secjev.runtime.model"), name)
    raise AttributeError(f"module 'secjev' has no attribute {name!r}")
