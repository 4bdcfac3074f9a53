"""Ways to write a history as a state. The listed events can be older than a policy's window."""

from collections.abc import Callable
from typing import Any

from secjev.packs.logons.history import History


def _result(success: bool) -> str:
    return "Success" if success else "Fail"


def _around(history: History, events: dict[str, Any]) -> dict[str, Any]:
    state = {"current_logon": _result(history.current.success), "observed_seconds": history.observed, **events}
    if history.older_failures:
        older = {"count": history.older_failures, "destinations": list(history.older_failed_destinations)}
        state["more_failures_in_window"] = older
    return state


def _by_result(history: History) -> dict[str, Any]:
    def listed(success: bool) -> list[dict[str, Any]]:
        return [{"age": e.age, "to": e.destination} for e in history.events if e.success == success]

    return _around(history, {"earlier_failures": listed(False), "earlier_successes": listed(True)})


def _by_destination(history: History) -> dict[str, Any]:
    ages: dict[str, dict[str, list[int]]] = {}
    for event in history.events:
        ages.setdefault(event.destination, {}).setdefault(_result(event.success), []).append(event.age)
    return _around(history, {"seconds_ago_by_destination": ages})


def _published(history: History) -> dict[str, Any]:
    def event(orientation: str, success: bool, destination: str) -> dict[str, str]:
        return {"orientation": orientation, "result": _result(success), "destination_computer": destination}

    current = history.current
    return {
        "current_event": event(current.orientation, current.success, current.destination),
        "observed_seconds": history.observed,
        "recent_prior_events": [
            {"seconds_before_current": e.age, **event(e.orientation, e.success, e.destination)} for e in history.events
        ],
        "older_history_summary": {
            "failed_attempts": history.older_failures,
            "known_failed_destination_computers": list(history.older_failed_destinations),
        },
    }


def _table(history: History) -> dict[str, Any]:
    rows = [[e.age, _result(e.success), e.destination] for e in history.events]
    return _around(history, {"columns": ["seconds ago", "result", "destination"], "earlier_events": rows})


def _log(history: History) -> dict[str, Any]:
    lines = [f"{e.age} s ago {_result(e.success)} {e.destination}" for e in reversed(history.events)]
    return _around(history, {"log": lines})


def _prose(history: History) -> str:
    verbs = {True: "succeeded", False: "failed"}
    parts = [f"The current logon {verbs[history.current.success]}.", f"The log covers {history.observed} seconds."]
    parts += [f"{e.age} seconds ago {e.destination} {verbs[e.success]}." for e in history.events]
    if history.older_failures:
        places = ", ".join(history.older_failed_destinations)
        parts.append(f"{history.older_failures} more failed in the window, on {places}.")
    return " ".join(parts)


def _attempts(history: History) -> dict[str, Any]:
    attempts = [
        {"destination": e.destination, "result": _result(e.success), "seconds_ago": e.age}
        for e in reversed(history.events)
    ]
    return _around(history, {"earlier_attempts": attempts})


LAYOUTS: dict[str, Callable[[History], Any]] = {
    "by_result": _by_result,
    "by_destination": _by_destination,
    "published": _published,
    "table": _table,
    "log": _log,
    "prose": _prose,
    "attempts": _attempts,
}
TEST_LAYOUT = "attempts"
