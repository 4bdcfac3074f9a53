"""The guard in front of an agent: for functions, agent frameworks, coding agents' hooks, MCP and LiteLLM."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from secjev.integrations.decorator import guarded

__all__ = ["guarded"]


def __getattr__(name: str) -> Any:
    # A hook starts anew for each tool call, and can't afford the decorator's imports.
    if name == "guarded":
        from secjev.integrations.decorator import guarded

        return guarded
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
