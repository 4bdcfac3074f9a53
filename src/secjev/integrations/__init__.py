"""The guard in front of an agent: a decorator for tools, LangChain middleware, and an MCP proxy."""

from secjev.integrations.decorator import guarded

__all__ = ["guarded"]
