"""A decorator for the functions that an agent calls."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from secjev.guard.check import Check
from secjev.guard.guard import Guard
from secjev.integrations.screen import Screen, default_guard

_Tool = Callable[..., Any]


def guarded(
    tool: _Tool | None = None,
    *,
    guard: Guard | None = None,
    clean: bool = False,
    request: str | Callable[[], str | None] | None = None,
    on_check: Callable[[Check], object] | None = None,
) -> _Tool:
    """Make a tool, plain or async, return a notice in place of any result that isn't `ok`.

    An agent is shown a tool's errors too, so one whose message isn't `ok` becomes a `RuntimeError` with the notice.
    """
    if tool is None:
        return functools.partial(guarded, guard=guard, clean=clean, request=request, on_check=on_check)
    if inspect.isgeneratorfunction(tool) or inspect.isasyncgenfunction(tool):
        raise TypeError(f"{tool.__name__} is a generator: a result must be whole to be checked")
    screen, name = Screen(guard or default_guard(), clean, on_check), getattr(tool, "__name__", type(tool).__name__)

    def context(arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[str | None, Any]:
        call = {"function": name, "args": [*arguments, named] if arguments and named else list(arguments) or named}
        return request() if callable(request) else request, call

    async def awaited(pending: Any, *about: Any) -> Any:
        try:
            result = await pending
        except Exception as error:
            if replacement := await screen.in_thread(str(error), *about):
                raise RuntimeError(replacement.text) from None
            raise
        replacement = await screen.in_thread(result, *about)
        return replacement.text if replacement else result

    @functools.wraps(tool)
    def plain(*arguments: Any, **named: Any) -> Any:
        about = context(arguments, named)
        try:
            result = tool(*arguments, **named)
        except Exception as error:
            if replacement := screen(str(error), *about):
                raise RuntimeError(replacement.text) from None
            raise
        if inspect.isawaitable(result):
            return awaited(result, *about)
        replacement = screen(result, *about)
        return replacement.text if replacement else result

    @functools.wraps(tool)
    async def asynchronous(*arguments: Any, **named: Any) -> Any:
        return await plain(*arguments, **named)

    return asynchronous if inspect.iscoroutinefunction(tool) else plain
