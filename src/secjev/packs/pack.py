"""What every pack is made of: tasks with their wordings, first-match policies, and example states."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any


@dataclass(frozen=True)
class Task:
    """One typed question, in all its wordings. The first wording and descriptions are the canonical ones."""

    task: str  # the published id
    type: str
    wordings: Sequence[str]
    classes: Mapping[str, Sequence[str]]  # descriptions by class; a score's classes come lowest first

    def question(
        self,
        wording: int = 0,
        description: int | None = 0,
        names: Mapping[str, str] | None = None,
        policy: str = "",
        **values: object,
    ) -> dict[str, Any]:
        """A System One question. `names` renames a choice's options; `values` fill the wording's blanks."""
        instructions = f"{policy} {self.wordings[wording].format(**values)}".lstrip()
        texts = {c: None if description is None else options[description] for c, options in self.classes.items()}
        question: dict[str, Any] = {"type": self.type, "instructions": instructions}
        if self.type == "score":
            question["criteria"] = list(texts.values())
        elif self.type == "choice":
            question["criteria"] = {(names or {}).get(c, c): text for c, text in texts.items()}
        elif description is not None:
            question["criteria"] = texts
        return question


@dataclass(frozen=True)
class Policy:
    """Ordered rules, each a condition's name and an action. The first that holds decides."""

    rules: tuple[tuple[str, str], ...]
    default: str

    def decide(self, facts: Mapping[str, bool]) -> str:
        return next((action for condition, action in self.rules if facts[condition]), self.default)

    def text(self, wording: Mapping[str, str], names: Mapping[str, str] | None = None, **values: object) -> str:
        def name(action: str) -> str:
            return (names or {}).get(action, action).replace("_", " ")

        rules = [
            wording["rule"].format(condition=wording[condition].format(**values), action=name(action))
            for condition, action in self.rules
        ]
        return wording["frame"].format(rules=" ".join(rules), default=name(self.default), **values)


@dataclass(frozen=True)
class Pack:
    name: str
    summary: str
    tasks: Mapping[str, Task]  # by question id
    questions: Mapping[str, Any]  # ready to ask about any of `states`
    states: Mapping[str, Any]  # an example of each layout; the first is the one to prefer
    formats: Sequence[str] = field(default_factory=tuple)  # the files that the pack reads

    def example(self, layout: str | None = None) -> dict[str, Any]:
        """A request, ready to ask."""
        return {"state": self.states[layout or next(iter(self.states))], "questions": self.questions}


def read_wordings(package: str) -> tuple[dict[str, Task], dict[str, Any]]:
    """A pack's tasks, and the rest of its wordings.toml."""
    content = tomllib.loads(files(package).joinpath("wordings.toml").read_text(encoding="utf-8"))
    return {key: Task(**fields) for key, fields in content.pop("questions").items()}, content


def figures(value: float, digits: int = 3) -> float:
    """`value` to a few significant digits, whole where it can be: long numbers cost tokens and say no more."""
    rounded = float(f"{value:.{digits}g}")
    return int(rounded) if rounded.is_integer() else rounded
