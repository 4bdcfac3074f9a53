"""What every integration does with a result: check it as configured, log it, and pass, redact or withhold it."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Protocol

from secjev.guard.check import Check
from secjev.guard.tuning import UNTUNED, Tuning
from secjev.guard.values import as_data, as_text
from secjev.integrations import audit
from secjev.integrations.config import ConfigFile, ConfigPath, Mode
from secjev.integrations.shapes import MARKER, cut, json_edits, line_edits, mapped, message_strings
from secjev.protocol.errors import SecjevError

OnCheck = Callable[[Check], object] | None

# Without these, an agent takes a notice for a failure, and makes the same change twice.
DID_RUN = "The call did run, and only its output is hidden, so don't repeat it."
DID_FAIL = "The call did run, and ended with an error."

_log = logging.getLogger("secjev")
_REDACTIONS = 4


class Checker(Protocol):
    """A `Guard`, here or on a server."""

    def tuned(self, tuning: Tuning) -> "Checker": ...

    def check(self, response: Any, request: str | None = None, call: Any = None) -> Check: ...


@cache
def shared_guard(model: str) -> Checker:
    from secjev.guard.guard import Guard

    return Guard(model)


class Call(NamedTuple):
    tool: str
    arguments: Any = None
    request: str | None = None  # the user's


class Replacement(NamedTuple):
    reason: str
    redacted: Any = None  # the value without its injections; None if it is to be withheld

    def notice(self, outcome: str = DID_RUN) -> str:
        return f"[secjev withheld this result: {self.reason}.] {outcome}".rstrip()

    def value(self, outcome: str = DID_RUN) -> Any:
        return self.notice(outcome) if self.redacted is None else self.redacted


class Screen:
    """`result` and `message` give None for what may pass. A failure of theirs withholds it."""

    def __init__(
        self, guard: Checker | None = None, clean: bool = False, on_check: OnCheck = None, config: ConfigPath = None
    ) -> None:
        self.config, self._clean, self._on_check = ConfigFile(config), clean, on_check
        model = self.config.current().model  # a mistake in the file stops the program now
        self._guard = guard or shared_guard(model)

    def result(self, value: Any, call: Call) -> Replacement | None:
        """For any Python value, which is judged as `Guard.check` does."""
        return self._screened(value, call, _Result, None, UNTUNED)

    def message(
        self, value: Any, call: Call, fits: Callable[[Any], bool] | None = None, tuning: Tuning = UNTUNED
    ) -> Replacement | None:
        """For a protocol's fields, whose strings are judged. It is withheld if `fits` refuses its redacted form."""
        return self._screened(value, call, _Message, fits, tuning)

    def report(self, tool: str, action: str, reason: str) -> None:
        """Log something other than a check."""
        _log.warning("%r %s", tool, reason)
        self._record(tool, action, [{"reason": reason}])

    def _screened(
        self, value: Any, call: Call, form: type["_Result"], fits: Callable[[Any], bool] | None, over: Tuning
    ) -> Replacement | None:
        mode, redacted = Mode.WITHHOLD, None
        context = call.request, {"function": call.tool, "args": call.arguments}
        try:
            mode, tuning = self.config.current().for_tool(call.tool, self._clean)
            if mode == Mode.OFF:
                return None
            guard = self._guard.tuned(tuning | over)
            check = guard.check((view := form(value)).text, *context)
        except Exception as error:
            check = Check.failed(error)
        if self._on_check:
            self._on_check(check)
        if check.ok:
            return None
        if mode == Mode.REDACT and check.passages:
            redacted = _redacted(view, check, lambda text: guard.check(text, *context), fits)
        action = "observed" if mode == Mode.OBSERVE else "withheld" if redacted is None else "redacted"
        _log.warning("A result of %r was %s: %s", call.tool, action, check.reason)
        about = {"verdict": check.verdict, "reason": check.reason}
        self._record(call.tool, action, [about | finding for finding in audit.findings(check)])
        return None if mode == Mode.OBSERVE else Replacement(check.reason, redacted)

    def _record(self, tool: str, action: str, entries: list[dict[str, Any]]) -> None:
        try:
            if path := self.config.current().audit_log:
                audit.record(path, tool, action, entries)
        except (OSError, SecjevError) as error:
            _log.error("The audit log can't be written: %s", error)


class _Result:
    def __init__(self, value: Any) -> None:
        self.value, self.text = value, as_text(value)

    def without(self, check: Check) -> Any:
        if not isinstance(as_data(self.value), str):
            return self._edited(json_edits(self.text, check.spans))
        text = cut(self.text, check.spans)
        return text.encode() if isinstance(self.value, bytes | bytearray | memoryview) else text

    def _edited(self, edits: dict[str, str]) -> Any:
        return mapped(self.value, lambda string: edits.get(string, string))


class _Message(_Result):
    def __init__(self, value: Any) -> None:
        self.value, self._strings = value, message_strings(value)
        self.text = "\n".join(self._strings)

    def without(self, check: Check) -> Any:
        return self._edited(line_edits(self._strings, check.spans))


def _redacted(view: _Result, check: Check, judge: Callable[[str], Check], fits: Callable[[Any], bool] | None) -> Any:
    """The value without its passages, once that passes a check of its own. None if it doesn't."""
    try:
        for _ in range(_REDACTIONS):
            before, view = view.text, type(view)(view.without(check))
            if view.text == before:
                break
            check = judge(view.text.replace(MARKER, " " * len(MARKER)))  # our own words are no evidence
            if check.ok:
                return view.value if fits is None or fits(view.value) else None
    except Exception as error:  # a class of the user's may refuse to be copied
        _log.warning("A result can't be redacted: %s", type(error).__name__)
    return None
