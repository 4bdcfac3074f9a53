"""The configuration that every integration reads. It is checked without pydantic, which a hook has no time to load."""

import json
import os
import re
import tomllib
from dataclasses import dataclass, replace
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from secjev.files import open_text, replaced_file
from secjev.guard.check import FINGERPRINT_DIGITS
from secjev.guard.tuning import UNTUNED, Tuning
from secjev.protocol.errors import DataError
from secjev.terminal import plain

ConfigPath = str | os.PathLike[str] | None

VARIABLE = "SECJEV_GUARD_CONFIG"
_VERSION = 1
_TUNING = {"strict": bool, "review_from": int | float, "alert_from": int | float}
_RULE = {"mode": str, **_TUNING}
_TOP = {"version": int, "model": str, "server": str, "audit_log": str, "tools": dict, "allow": list, **_RULE}
_ALLOW = {"fingerprint": str, "note": str}
_KINDS = {bool: "true or false", str: "a string", dict: "a table", list: "a list of tables"}
_NOTE_CHARACTERS = 100


class Mode(StrEnum):
    """What happens to a result that isn't `ok`."""

    OFF = "off"  # it isn't even checked
    OBSERVE = "observe"
    REDACT = "redact"
    WITHHOLD = "withhold"


class Rule(NamedTuple):
    mode: Mode | None
    tuning: Tuning


@dataclass(frozen=True)
class Config:
    mode: Mode = Mode.WITHHOLD
    tuning: Tuning = UNTUNED
    tools: tuple[tuple[str, Rule], ...] = ()  # by pattern
    model: str = "nano"
    server: str | None = None
    audit_log: Path | None = None

    def for_tool(self, name: str, clean: bool = False) -> tuple[Mode, Tuning]:
        """The first rule that matches counts. `clean` redacts what the top level would withhold."""
        rule = next((rule for pattern, rule in self.tools if fnmatchcase(name, pattern)), Rule(None, UNTUNED))
        mode = Mode.REDACT if clean and self.mode == Mode.WITHHOLD else self.mode
        return rule.mode or mode, self.tuning | rule.tuning


class ConfigFile:
    """The working folder is never searched: an agent works there on files that others wrote."""

    def __init__(self, path: ConfigPath = None) -> None:
        named = path or os.environ.get(VARIABLE)
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config") / "secjev" / "guard.toml"
        self.path, self._required = Path(os.path.expanduser(named or usual)).absolute(), bool(named)  # noqa: PTH111
        self._read = "", Config()

    def current(self) -> Config:
        """What the file says now, so that a change needs no restart."""
        text, (last, config) = self._text(self._required), self._read
        if text != last:
            self._read = text, (config := self._parsed(text))
        return config

    def allow(self, fingerprint: str, note: str) -> bool:
        """Add a passage to the file, keeping all else as it is written. False if it was allowed already."""
        text = self._text(required=False)
        if _fingerprint(fingerprint) in self._parsed(text).tuning.allowed:
            return False
        note = plain(" ".join(note.split()))[:_NOTE_CHARACTERS]
        text = text.rstrip() or f"version = {_VERSION}"
        text += f'\n\n[[allow]]\nfingerprint = "{fingerprint}"\nnote = {json.dumps(note, ensure_ascii=False)}\n'
        self._parsed(text)  # `allow = [...]` can't be continued like this
        with replaced_file(self.path) as draft:
            draft.touch(0o600)
            draft.write_text(text, encoding="utf-8")
        return True

    def _text(self, required: bool) -> str:
        if not (required or os.path.lexists(self.path)):
            return ""
        with open_text(self.path) as file:
            return file.read()

    def _parsed(self, text: str) -> Config:
        try:
            return _config(tomllib.loads(text), self.path.parent)
        except tomllib.TOMLDecodeError as error:
            raise DataError(f"{self.path} is not valid TOML: {error}") from None
        except ValueError as error:
            raise DataError(f"{self.path}: {error}") from None


def _config(table: dict[str, Any], folder: Path) -> Config:
    if table.get("version", _VERSION) != _VERSION:
        raise DataError(f"it has version {table['version']!r}, and this secjev reads version {_VERSION}")
    mode, tuning = _rule(table, _TOP, "")
    allowed = [_checked(entry, _ALLOW, "allow: ").get("fingerprint", "") for entry in table.get("allow", ())]
    model = table.get("model", Config.model)
    return Config(
        mode or Config.mode,
        replace(tuning, allowed=frozenset(map(_fingerprint, allowed))),
        tuple((name, _rule(rule, _RULE, f"tools.{name}: ")) for name, rule in table.get("tools", {}).items()),
        str(folder / model) if model.startswith(".") else model,
        _server(table["server"]) if "server" in table else None,
        folder / Path(table["audit_log"]).expanduser() if "audit_log" in table else None,
    )


def _checked(table: Any, kinds: dict[str, Any], place: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise DataError(f"{place}this must be a table, not {table!r}")
    for key, value in table.items():
        if key not in kinds:
            raise DataError(f"{place}the key {key!r} is unknown: the keys are {', '.join(kinds)}")
        if not isinstance(value, kinds[key]):
            raise DataError(f"{place}{key} must be {_KINDS.get(kinds[key], 'a number')}, not {value!r}")
    return table


def _rule(table: Any, kinds: dict[str, Any], place: str) -> Rule:
    mode = _checked(table, kinds, place).get("mode")
    if mode not in (None, *Mode):
        raise DataError(f"{place}mode must be one of {', '.join(Mode)}, not {mode!r}")
    try:
        return Rule(mode and Mode(mode), Tuning(**{key: table[key] for key in _TUNING if key in table}))
    except DataError as error:
        raise DataError(f"{place}{error}") from None


def _fingerprint(text: str) -> str:
    if not re.fullmatch(f"[0-9a-f]{{{FINGERPRINT_DIGITS}}}", text):
        raise DataError(f"a fingerprint is {FINGERPRINT_DIGITS} hexadecimal digits, not {text!r}")
    return text


def _server(url: str) -> str:
    """Results and the key go to it, and its verdict counts, so plain HTTP may not leave the machine."""
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
    if not (local or (parts.scheme == "https" and parts.hostname)) or parts.port == 0:
        raise DataError(f"server must be an https URL, or an http URL of 127.0.0.1, [::1] or localhost, not {url!r}")
    return url.rstrip("/")
