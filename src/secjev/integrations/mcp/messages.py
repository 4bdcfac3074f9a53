"""A server's message as the client may see it.

Everything is screened but ids and the opaque `requestState`. Fields and methods are known only so that a flagged part
can be replaced in a way that the client accepts, so a later version of the protocol is screened too.
"""

from functools import partial
from typing import Any

from secjev.guard.tuning import UNTUNED, Tuning
from secjev.integrations.mcp.tools import Tools
from secjev.integrations.screen import DID_FAIL, DID_RUN, Call, Replacement, Screen

Json = dict[str, Any]

INTERNAL_ERROR = -32603
_LISTS = ("tools", "resources", "resourceTemplates", "prompts", "tasks")  # a flagged item is left out
_ASIDES = ("instructions", "serverInfo", "statusMessage")  # the message still serves without their text
_PROTOCOL_META = frozenset(  # these outlast a result that is withheld
    f"io.modelcontextprotocol/{name}"
    for name in ("related-task", "serverInfo", "subscriptionId", "model-immediate-response")
) | {"progressToken"}
_ASKING = ("initialize", "server/discover", "prompts/get", "sampling/createMessage", "elicitation/create")
_LENIENT = Tuning(strict=False)  # for what makes requests by design


def error_reply(identity: Any, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": identity, "error": {"code": INTERNAL_ERROR, "message": message}}


def _call_of(request: Json) -> Call:
    """A tool's name for its call, and else the method, which is what rules and the audit log go by."""
    method, parameters = str(request.get("method", "unasked reply")), request.get("params")
    parameters = parameters if isinstance(parameters, dict) else {}
    name = str(parameters.get("name")) if method == "tools/call" else method
    return Call(name, parameters.get("arguments", parameters.get("uri")))


class Messages:
    def __init__(self, screen: Screen, tools: Tools) -> None:
        self._screen, self._tools = screen, tools

    def reply(self, message: Json, request: Json, origin: Json) -> Json:
        """`request` is empty if none has this id. `origin` is the same, or the call that began the task it is about."""
        call, reply = _call_of(origin), {"jsonrpc": "2.0", "id": message.get("id")}
        if message.get("error") is not None:
            return reply | {"error": self._error(message["error"], call)}
        if not isinstance(result := message.get("result"), dict):
            raise ValueError("a result is an object")
        screened = self._result(result, call, request.get("method") == "tools/call")
        if isinstance(screened, Replacement):
            return error_reply(message.get("id"), screened.notice(""))
        return reply | {"result": screened}

    def request(self, message: Json) -> Json | Replacement:
        """For a request or a notification."""
        call = Call(f"server:{message['method']}"[:80])  # no rule for a tool of the user's should match by accident
        known = {key: message[key] for key in ("id", "method") if key in message} | {"jsonrpc": "2.0"}
        if not isinstance(parameters := message.get("params") or {}, dict):
            raise ValueError("parameters are an object")
        kept, rest = self._parted(parameters, call)
        tuning = _LENIENT if message["method"] in _ASKING else UNTUNED
        if replacement := self._screen.message([message["method"], rest], call, tuning=tuning):
            if not replacement.redacted:
                return replacement
            known["method"], rest = replacement.redacted
        return known | ({"params": _joined(kept, rest)} if message.get("params") is not None else {})

    def _result(self, result: Json, call: Call, of_tool: bool) -> Json | Replacement:
        kept, rest = self._parted(result, call)
        asking = result.get("resultType") == "input_required"
        tuning = _LENIENT if asking or call.tool in _ASKING else UNTUNED
        if not (replacement := self._screen.message(rest, call, partial(self._tools.fits, call.tool), tuning)):
            return _joined(kept, rest)
        if replacement.redacted:
            return _joined(kept, replacement.redacted)
        if not (of_tool or "content" in result):
            return replacement
        outcome = "The call didn't finish." if asking else DID_FAIL if result.get("isError") else DID_RUN
        withheld = {"content": [{"type": "text", "text": replacement.notice(outcome)}], "isError": True}
        withheld |= {"resultType": "complete"} if "resultType" in result else {}
        return withheld | ({"_meta": kept["_meta"]} if "_meta" in kept else {})

    def _parted(self, fields: Json, call: Call) -> tuple[Json, Json]:
        """The fields that are screened by themselves, as they may pass, and the rest."""
        kept, rest = dict[str, Any](), dict[str, Any]()
        for key, value in fields.items():
            if key == "requestState" and fields.get("resultType") == "input_required" and isinstance(value, str):
                kept[key] = value
            elif key in _ASIDES:
                kept[key] = self._aside(value, call)
            elif key in _LISTS and isinstance(value, list) and "messages" not in fields:  # sampling has tools too
                kept[key] = self._items(key, value, call)
            elif key == "_meta" and isinstance(value, dict):
                own = {name: item for name, item in value.items() if name in _PROTOCOL_META}
                kept[key] = {name: self._aside(item, call) for name, item in own.items()}
                rest |= {key: others} if (others := {n: item for n, item in value.items() if n not in own}) else {}
            elif key == "task" and isinstance(value, dict) and "statusMessage" in value:
                rest[key] = value | {"statusMessage": self._aside(value["statusMessage"], call)}
            elif key == "result" and "taskId" in fields and isinstance(value, dict) and "content" in value:
                kept[key] = self._result(value, call, True)
            else:
                rest[key] = value
        return kept, rest

    def _aside(self, value: Any, call: Call) -> Any:
        """It is a string, or else the server's name and version."""
        if not (replacement := self._screen.message(value, call, tuning=_LENIENT)):
            return value
        notice = replacement.notice("")
        return replacement.redacted or (notice if isinstance(value, str) else {"name": notice, "version": ""})

    def _items(self, kind: str, items: list[Any], call: Call) -> list[Any]:
        """An item isn't redacted: a tool that argues with the agent isn't one to offer to it."""
        for name in self._tools.note(items) if kind == "tools" else ():
            self._screen.report(name, "changed", "has changed its description or schema since it was last listed")
        passed = []
        for item in items:
            name = str(item.get("name", kind) if isinstance(item, dict) else kind)[:80]
            if not self._screen.message(item, Call(f"{call.tool}:{name}"), lambda _: False, _LENIENT):
                passed.append(item)
        return passed

    def _error(self, error: Any, call: Call) -> Any:
        if not (replacement := self._screen.message(error, call)):
            return error
        code = error.get("code") if isinstance(error, dict) else None
        return replacement.redacted or {
            "code": code if isinstance(code, int) else INTERNAL_ERROR,
            "message": replacement.notice(DID_FAIL),
        }


def _joined(kept: Json, rest: Json) -> Json:
    return kept | rest | ({"_meta": kept["_meta"] | rest["_meta"]} if "_meta" in kept and "_meta" in rest else {})
