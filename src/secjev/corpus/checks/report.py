"""What a check found."""

from dataclasses import dataclass, field
from typing import Any

_EXAMPLES = 5


@dataclass
class Report:
    questions: dict[str, int] = field(default_factory=dict)  # by task, over the four splits
    exceptions: dict[str, str] = field(default_factory=dict)  # as the manifest names them
    policy_labels_recomputed: int = 0
    policy_labels_unread: int = 0  # of a corpus from elsewhere, in a layout that is not known here
    failures: dict[str, dict[str, Any]] = field(default_factory=dict)  # by rule: a count and the first examples

    def fail(self, rule: str, message: str) -> None:
        failure = self.failures.setdefault(rule, {"count": 0, "examples": []})
        failure["count"] += 1
        if len(failure["examples"]) < _EXAMPLES:
            failure["examples"].append(message)
