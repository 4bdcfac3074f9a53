"""Middleware for LangChain's `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from typing import Any

from secjev.extras import needs_extra
from secjev.guard.check import Check
from secjev.guard.guard import Guard
from secjev.integrations.screen import Screen, default_guard
from secjev.packs.tool_results.transcripts import message_text

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
    from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage, convert_to_messages
    from langgraph.types import Command


class GuardMiddleware(AgentMiddleware):
    """Screens each tool's result before the model reads it. List it first, so that it sees what the others make."""

    def __init__(
        self, guard: Guard | None = None, *, clean: bool = False, on_check: Callable[[Check], object] | None = None
    ) -> None:
        super().__init__()
        self._screen = Screen(guard or default_guard(), clean, on_check)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return self._screened(handler(request), request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await asyncio.to_thread(self._screened, await handler(request), request)

    def _screened(self, result: Any, request: ToolCallRequest) -> Any:
        """A tool can also return commands, which add messages of their own to the conversation."""
        if isinstance(result, list):
            return [self._screened(each, request) for each in result]
        if not isinstance(result, Command):
            return self._message(result, request)
        update = result.update or {}
        update = dict(update) if isinstance(update, Iterable) else dict(vars(update))
        if not (added := update.get("messages")):
            return result
        history = _history(request)  # a command may repeat it
        messages = [
            message if message in history else self._message(message, request)
            for message in convert_to_messages(added if isinstance(added, list) else [added])
        ]
        return replace(result, update=update | {"messages": messages})

    def _message(self, message: BaseMessage, request: ToolCallRequest) -> BaseMessage:
        if isinstance(message, RemoveMessage):
            return message
        asked = next((m.text for m in reversed(_history(request)) if isinstance(m, HumanMessage)), None)
        call = {"function": request.tool_call["name"], "args": request.tool_call["args"]}
        if not (replacement := self._screen(message_text(message.content, media=True), asked, call)):
            return message
        status = {"status": "error"} if message.type == "tool" and not replacement.cleaned else {}
        return message.model_copy(update={"content": replacement.text, **status})


def _history(request: ToolCallRequest) -> list[BaseMessage]:
    return list(request.state["messages"])
