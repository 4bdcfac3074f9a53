"""A decorator for the functions that an agent calls."""

import asyncio
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from secjev.guard.guard import Guard
from secjev.guard.values import type_name
from secjev.integrations.config import ConfigPath
from secjev.integrations.screen import DID_FAIL, Call, OnCheck, Screen

_Tool = Callable[..., Any]

# A framework shows these errors to its model and carries on, but ends the run on any other.
_FOR_THE_MODEL = frozenset(
    {"pydantic_ai.ModelRetry", "pydantic_ai.ToolFailed", "langchain_core.ToolException", "mcp.ToolError"}
)


def guarded(
    tool: _Tool | None = None,
    *,
    guard: Guard | None = None,
    clean: bool = False,
    request: str | Callable[[], str | None] | None = None,
    on_check: OnCheck = None,
    config: ConfigPath = None,
) -> _Tool:
    """Make a tool, plain or async, return a notice in place of any result that isn't `ok`.

    An agent is shown a tool's errors too, so one that isn't `ok` becomes an error with the notice.
    """
    if tool is None:
        return functools.partial(guarded, guard=guard, clean=clean, request=request, on_check=on_check, config=config)
    if inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool):
        raise TypeError(f"{tool.__name__} is a generator: a result must be whole to be checked")
    screen, name = Screen(guard, clean, on_check, config), getattr(tool, "__name__", type(tool).__name__)

    @functools.wraps(tool)
    def plain(*arguments: Any, **named: Any) -> Any:
        given = [*arguments, named] if arguments and named else list(arguments) or named
        call = Call(name, given, request() if callable(request) else request)
        try:
            result = tool(*arguments, **named)
        except Exception as error:
            if not (other := _error(screen, error, call)):
                raise
        else:
            return awaited(screen, result, call) if inspect.isawaitable(result) else passed(screen, result, call)
        raise other  # not within the handler, where it would keep the first error as its context

    @functools.wraps(tool)
    async def asynchronous(*arguments: Any, **named: Any) -> Any:
        return await plain(*arguments, **named)

    return asynchronous if inspect.iscoroutinefunction(tool) else plain


def passed(screen: Screen, result: Any, call: Call) -> Any:
    replacement = screen.result(result, call)
    return replacement.value() if replacement else result


async def awaited(
    screen: Screen, pending: Awaitable[Any], call: Call, passing: Callable[[Screen, Any, Call], Any] = passed
) -> Any:
    """What may be shown of a pending result, or of its error."""
    try:
        result = await pending
    except Exception as error:
        if not (other := await asyncio.to_thread(_error, screen, error, call)):
            raise
    else:
        return await asyncio.to_thread(passing, screen, result, call)
    raise other


def _error(screen: Screen, error: Exception, call: Call) -> Exception | None:
    if not (replacement := screen.result(error, call)):
        return None
    kinds: tuple[type[Exception], ...] = type(error).__mro__
    kind = next((kind for kind in kinds if type_name(kind) in _FOR_THE_MODEL), RuntimeError)
    return kind(replacement.value(DID_FAIL))
