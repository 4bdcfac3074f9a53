"""What every integration does with a check: pass the result, or put something in its place."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from secjev.guard.check import Check
from secjev.guard.guard import Guard

_log = logging.getLogger("secjev")
default_guard = cache(Guard)


class Replacement(NamedTuple):
    text: str
    cleaned: bool  # false for a notice that the result was withheld


@dataclass(frozen=True)
class Screen:
    guard: Guard
    clean: bool = False
    on_check: Callable[[Check], object] | None = None

    def __call__(self, response: Any, request: str | None, call: Any) -> Replacement | None:
        """None if the result may pass."""
        try:
            check = self.guard.check(response, request, call)
            cleaned = check.cleaned if self.clean and not check.ok else None
        except Exception as error:
            check, cleaned = Check.failed(error), None
        if self.on_check:
            self.on_check(check)
        if check.ok:
            return None
        _log.warning("A result of %r was %s: %s", call["function"], "cleaned" if cleaned else "withheld", check.reason)
        if cleaned and cleaned.strip():
            return Replacement(f"[secjev removed a suspected prompt injection from this result.]\n{cleaned}", True)
        return Replacement(f"[secjev withheld this result: {check.reason}.]", False)

    async def in_thread(self, response: Any, request: str | None, call: Any) -> Replacement | None:
        return await asyncio.to_thread(self, response, request, call)
