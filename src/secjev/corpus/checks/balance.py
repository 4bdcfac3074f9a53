"""The paper's rules on class counts, class shares and the positions of right options."""

import math
from collections import Counter, defaultdict

from secjev.corpus.checks.report import Report
from secjev.corpus.records import Record
from secjev.corpus.splits import SPLITS
from secjev.packs import NAMES, get_pack
from secjev.protocol.request import Choice

MIN_PER_CLASS = 50
MAX_SHARE = 0.80
MAX_SHARE_DIFFERENCE = 0.09
_POSITION_SLACK, _POSITION_DEVIATIONS = 0.05, 4


class Balance:
    """Class rules hold for the packs' tasks. General questions have classes of every size."""

    def __init__(self) -> None:
        self._tasks = {task.task: task for name in NAMES for task in get_pack(name).tasks.values()}
        self._classes: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: {s: Counter() for s in SPLITS})
        self._positions: dict[tuple[str, str, int], Counter[int]] = defaultdict(Counter)

    def add(self, split: str, record: Record) -> None:
        for question, label in zip(record.request.questions.values(), record.labels.values(), strict=True):
            self._classes[label.task][split][label.gold_class] += 1
            if isinstance(question, Choice):
                self._positions[label.task, split, len(question.criteria)][label.option] += 1

    def judge(self, report: Report) -> None:
        for task, splits in sorted(self._classes.items()):
            report.questions[task] = sum(counts.total() for counts in splits.values())
            if task.rpartition(":")[2] in self._tasks:
                _judge_classes(task, splits, report)
        for (task, split, options), counts in self._positions.items():
            total, even = counts.total(), 1 / options
            allowed = max(_POSITION_SLACK, _POSITION_DEVIATIONS * math.sqrt(even * (1 - even) / total))
            [(position, most)] = counts.most_common(1)
            if total >= options and most / total > even + allowed:
                report.fail("option_positions", f"{task}, {split}: option {position + 1} is right in {most} of {total}")


def _judge_classes(task: str, splits: dict[str, Counter[str]], report: Report) -> None:
    for name in sorted(set().union(*splits.values())):
        shares = []
        for split, counts in splits.items():
            shares.append(counts[name] / max(counts.total(), 1))
            if counts[name] < MIN_PER_CLASS:
                report.fail("class_count", f"{task}, {split}: {counts[name]} of class {name}, under {MIN_PER_CLASS}")
            if shares[-1] > MAX_SHARE:
                report.fail("class_share", f"{task}, {split}: class {name} has {shares[-1]:.0%}, over {MAX_SHARE:.0%}")
        if max(shares) - min(shares) >= MAX_SHARE_DIFFERENCE:
            spread = f"from {min(shares):.0%} to {max(shares):.0%}"
            report.fail("class_drift", f"{task}: the share of class {name} ranges {spread} between splits")
