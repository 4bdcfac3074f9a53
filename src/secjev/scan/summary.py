"""A scan's totals, and its findings by what they are about, worst first."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from heapq import nlargest

from secjev.scan.finding import ALERT, OK, REVIEW, VERDICTS, Batch, Finding, shown_time

CLEAN, FOUND, FAILED = range(3)

_EXAMPLES = 3


def _severity(finding: Finding) -> tuple[int, float]:
    return VERDICTS.index(finding.verdict), finding.weight


@dataclass
class Group:
    pack: str
    subject: str
    verdicts: Counter[str] = field(default_factory=Counter)
    worst: list[Finding] = field(default_factory=list)
    first: float | None = None
    last: float | None = None

    def add(self, finding: Finding) -> None:
        self.verdicts[finding.verdict] += 1
        if len(self.worst) < _EXAMPLES or _severity(finding) > _severity(self.worst[-1]):
            self.worst = nlargest(_EXAMPLES, [*self.worst, finding], key=_severity)
        if (time := finding.time) is not None:
            self.first = time if self.first is None else min(self.first, time)
            self.last = time if self.last is None else max(self.last, time)

    @property
    def verdict(self) -> str:
        return self.worst[0].verdict

    @property
    def caption(self) -> str:
        times = dict.fromkeys(shown_time(time) for time in (self.first, self.last) if time is not None)
        return ", ".join(filter(None, (f"{self.pack}: {_counted(self.verdicts)}", " to ".join(times))))


def _counted(verdicts: Counter[str]) -> str:
    alerts, reviews = verdicts[ALERT], verdicts[REVIEW]
    parts = [f"{alerts:,} alert{'s' * (alerts != 1)}"] * bool(alerts) + [f"{reviews:,} to review"] * bool(reviews)
    return ", ".join(parts) or "no findings"


class Summary:
    """Without `grouped`, it keeps only totals, in constant memory."""

    def __init__(self, grouped: bool) -> None:
        self._grouped, self._groups = grouped, dict[tuple[str, str], Group]()
        self.verdicts = Counter[str]()
        self.judged = self.skipped = self.damaged = 0
        self.errors: list[str] = []
        # By file and axis, the findings of each verdict: at each minute, or at each line where there are no times.
        self.timelines: dict[tuple[str, bool], Counter[tuple[int, str]]] = defaultdict(Counter)

    def add(self, batch: Batch) -> None:
        self.judged += batch.judged
        self.skipped += batch.skipped
        self.damaged += batch.damaged
        self.errors += batch.errors
        for finding in batch.findings:
            self.verdicts[finding.verdict] += 1
            if self._grouped and finding.verdict != OK:
                if (key := (finding.pack, finding.subject)) not in self._groups:
                    self._groups[key] = Group(*key)
                self._groups[key].add(finding)
                place = finding.line if finding.time is None else int(finding.time // 60 * 60)
                self.timelines[finding.file, finding.time is not None][place, finding.verdict] += 1

    @property
    def groups(self) -> list[Group]:
        return sorted(self._groups.values(), key=lambda g: (*_severity(g.worst[0]), g.verdicts.total()), reverse=True)

    @property
    def status(self) -> int:
        """A scan is clean only if every record was read."""
        found = self.verdicts[ALERT] or self.verdicts[REVIEW]
        return FAILED if self.errors or (self.damaged and not found) else FOUND if found else CLEAN

    def __str__(self) -> str:
        others = {"skipped as irrelevant": self.skipped, "damaged": self.damaged}
        text = f"{self.judged:,} record{'s' * (self.judged != 1)} judged: {_counted(self.verdicts)}"
        text += "".join(f"; {count:,} {name}" for name, count in others.items() if count)
        return text + (f"; {len(self.errors):,} of the files not scanned in full" if self.errors else "")
