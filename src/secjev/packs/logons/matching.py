"""What one message says about a logon, by the rules in `programs`."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

from secjev.packs.logons.event import KEY, PASSWORD
from secjev.packs.logons.programs import ANY, BYSTANDERS, PROGRAMS, SSHD, Program, Rule

LONGEST = 4_096  # no program's message about a logon is longer, and patterns take quadratic time

_GROUPS = ("account", "source", "port", "attempts", "unknown", "how")
_NO_PASSWORDS = ("publickey", "hostbased", "gssapi")
_Match = Callable[[str], re.Match[str] | None]


class Said(NamedTuple):
    rule: Rule
    forks: bool = False
    account: str = "-"
    source: str = "-"
    port: str = ""
    attempts: int = 0  # if the message counts them
    method: str = PASSWORD
    weight: int = 1
    how: str = ""  # sshd's name of the method, or `pam`


NOISE = Said(Rule("noise", "", ""))


@cache
def _compiled(pattern: str) -> _Match:
    """With every group: those that the pattern lacks stand in a branch that is never taken."""
    absent = "".join(f"(?P<{group}>)" for group in _GROUPS if f"(?P<{group}>" not in pattern)
    return re.compile(f"(?:{pattern})(?:|{absent})", re.IGNORECASE | re.ASCII).match


def _declared(program: str) -> Program | None:
    names = (program, program.rpartition("/")[2])
    return next((each for each in PROGRAMS if any(re.fullmatch(each.name, n, re.IGNORECASE) for n in names)), None)


@lru_cache(maxsize=256)
def _rules(program: str) -> list[tuple[Rule, bool]]:
    """A container's log has another name for its program, or none, so there any program's logons are looked for."""
    if own := _declared(program):
        rules = [*ANY, *own.rules]
    else:
        rules = [*ANY, *(rule for each in PROGRAMS for rule in each.rules if rule.role != "noise")]
        rules += [rule for rule in SSHD.rules if rule.role == "noise"]
    return [(rule, bool(own and own.forks)) for rule in sorted(rules, key=lambda rule: rule.role == "noise")]


@lru_cache(maxsize=4_096)
def _candidates(program: str, word: str) -> tuple[tuple[_Match, Rule, bool], ...]:
    fitting = (pair for pair in _rules(program) if word.lower().startswith(tuple(pair[0].starts.split(" "))))
    return tuple((_compiled(rule.pattern), rule, forks) for rule, forks in fitting)


@lru_cache(maxsize=64)  # an attack repeats most of its lines
def said_by(program: str, text: str) -> Said | None:
    """None if no rule knows the message."""
    for match, rule, forks in _candidates(program, text[:40].partition(" ")[0]) if len(text) <= LONGEST else ():
        if found := match(text):
            if rule.role == "noise":
                return NOISE
            account, source, port, attempts, unknown, how = found.group(*_GROUPS)
            how = how.lower() if how else ""
            return tuple.__new__(
                Said,
                (
                    rule,
                    forks,
                    (account and account.strip()) or "-",
                    source.removeprefix("::ffff:") if source else "-",
                    port or "",
                    int(attempts[:9]) if attempts else 0,
                    KEY if how.startswith(_NO_PASSWORDS) else rule.method,
                    2 if unknown else rule.weight,
                    how,
                ),
            )
    return None


def shows_logons(program: str, text: str) -> bool:
    """Whether the message is about a logon, or is a known one of a program that logs them."""
    if _declared(program) not in (None, BYSTANDERS) and said_by(program, text):
        return True
    return said_by("", text) not in (None, NOISE)
