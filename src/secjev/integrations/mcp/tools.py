"""What each of a server's tools has said about itself, in this session and in earlier ones."""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from secjev.files import replaced_file

_VERSION = 1


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class Tools:
    """A server is known by its command. Only digests are stored, since a command can hold a secret."""

    def __init__(self, command: Sequence[str]) -> None:
        state = Path(os.path.expanduser(os.environ.get("XDG_STATE_HOME") or "~/.local/state"))  # noqa: PTH111
        self._path, self._lock = state / "secjev" / "mcp" / f"{_digest(command)}.json", Lock()
        self._schemas: dict[str, Any] = {}
        self._digests = self._stored()

    def _stored(self) -> dict[str, str]:
        try:
            stored = json.loads(self._path.read_bytes())
            return dict(stored["tools"]) if stored["version"] == _VERSION else {}
        except (OSError, ValueError, LookupError, TypeError):
            return {}

    def note(self, listed: list[Any]) -> list[str]:
        """Remember a list of tools, and name those that said something else before."""
        tools = {str(tool.get("name")): tool for tool in listed if isinstance(tool, dict)}
        digests = {name: _digest(tool) for name, tool in tools.items()}
        with self._lock:
            self._schemas |= {name: tool.get("outputSchema") for name, tool in tools.items()}
            changed = [name for name, digest in digests.items() if self._digests.get(name, digest) != digest]
            if not digests.items() <= self._digests.items():
                self._digests |= digests
                self._store()
        return changed

    def _store(self) -> None:
        try:
            with replaced_file(self._path) as draft:
                draft.write_text(json.dumps({"version": _VERSION, "tools": self._digests}))
        except OSError as error:
            logging.getLogger("secjev").warning("The tools are remembered for this session only: %s", error)

    def fits(self, tool: str, result: dict[str, Any]) -> bool:
        """Whether a client would accept the result, by the tool's output schema."""
        if (schema := self._schemas.get(tool)) is None or "structuredContent" not in result:
            return True
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        kind = validators.validator_for(schema, Draft202012Validator)
        # With a registry of its own, a `$ref` is never fetched.
        return bool(
            kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER).is_valid(result["structuredContent"])
        )
