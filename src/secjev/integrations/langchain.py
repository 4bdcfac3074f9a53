"""Middleware for LangChain's `create_agent`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

from secjev.extras import needs_extra
from secjev.guard.guard import Guard
from secjev.integrations.config import ConfigPath
from secjev.integrations.decorator import passed
from secjev.integrations.screen import DID_FAIL, DID_RUN, Call, OnCheck, Screen

with needs_extra("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
    from langchain_core.messages import BaseMessage, HumanMessage, RemoveMessage, convert_to_messages
    from langgraph.types import Command, Send

# Of a message, what a model can be sent beside the content.
_SHOWN: dict[str, Callable[[], Any]] = {"additional_kwargs": dict, "tool_calls": list, "name": lambda: None}


class GuardMiddleware(AgentMiddleware):
    """Screens each tool's result before the model reads it. List it first, so that it sees what the others make."""

    def __init__(
        self, guard: Guard | None = None, *, clean: bool = False, on_check: OnCheck = None, config: ConfigPath = None
    ) -> None:
        super().__init__()
        self._screen = Screen(guard, clean, on_check, config)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return _Screening(self._screen, request).result(handler(request))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await asyncio.to_thread(_Screening(self._screen, request).result, await handler(request))


class _Screening:
    def __init__(self, screen: Screen, request: ToolCallRequest) -> None:
        self._screen, self._history = screen, list(request.state["messages"])
        asked = next((m.text for m in reversed(self._history) if isinstance(m, HumanMessage)), None)
        self._call = Call(request.tool_call["name"], request.tool_call["args"], asked)

    def result(self, result: Any) -> Any:
        """A tool can also return commands, which add messages to the conversation or send them to a node."""
        if isinstance(result, list):
            return list(map(self.result, result))
        if isinstance(result, BaseMessage):
            return self._message(result)
        if not isinstance(result, Command):
            return passed(self._screen, result, self._call)
        update = result.update or {}
        update = dict(update) if isinstance(update, Iterable) else dict(vars(update))
        goto = (
            list(map(self._target, result.goto)) if isinstance(result.goto, list | tuple) else self._target(result.goto)
        )
        return replace(result, update=self._state(update) if update.get("messages") else result.update, goto=goto)

    def _target(self, target: Any) -> Any:
        if not isinstance(target, Send):
            return target
        send, state = copy(target), target.arg
        send.arg = self._state(state) if isinstance(state, Mapping) and "messages" in state else self.result(state)
        return send

    def _state(self, state: Mapping[str, Any]) -> dict[str, Any]:
        added = state["messages"] if isinstance(state["messages"], list) else [state["messages"]]
        return {**state, "messages": list(map(self._message, convert_to_messages(added)))}

    def _message(self, message: BaseMessage) -> BaseMessage:
        if isinstance(message, RemoveMessage) or message in self._history:  # a command may repeat the history
            return message
        others = {
            name: value for name in _SHOWN if (value := getattr(message, name, None)) and value != self._call.tool
        }
        if not (replacement := self._screen.message({"content": message.content, **others}, self._call)):
            return message
        if replacement.redacted:
            return message.model_copy(update=replacement.redacted)
        notice = replacement.notice(DID_FAIL if getattr(message, "status", None) == "error" else DID_RUN)
        status = {"status": "error"} if message.type == "tool" else {}
        return message.model_copy(update={"content": notice, **{name: _SHOWN[name]() for name in others}, **status})
