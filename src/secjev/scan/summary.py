"""A scan's totals, its files, and its incidents, worst first."""

from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from secjev.scan.batch import Batch, Scanned
from secjev.scan.finding import ALERT, REVIEW, counted
from secjev.scan.incident import SEVERITIES, Incident
from secjev.scan.order import Sorter

CLEAN, FOUND, FAILED = range(3)


class Summary:
    """If `follow`, an incident comes again as it grows, and the latest counts."""

    def __init__(self, follow: bool = False) -> None:
        self._follow, self._latest = follow, dict[str, Incident]()
        self._sorter = Sorter[Incident](attrgetter("rank"), run=1_024)
        self.verdicts, self.severities = Counter[str](), Counter[str]()
        self.judged = self.skipped = self.damaged = 0
        self.was_stopped = False  # while it followed a log, whose skipped records are then not counted
        self.errors: list[str] = []
        self.files: dict[str, Scanned] = {}

    def add(self, batch: Batch) -> list[Incident]:
        """The batch's incidents that have opened or grown worse."""
        self.judged += batch.judged
        self.skipped += batch.skipped
        self.damaged += batch.damaged
        self.errors += batch.errors
        self.files.update((scanned.file, scanned) for scanned in batch.files)
        self.verdicts.update(map(attrgetter("verdict"), batch.findings))
        news = []
        for incident in batch.incidents:
            self.severities[incident.severity] += 1
            if earlier := self._latest.get(incident.id):
                self.severities[earlier.severity] -= 1
            if self._follow:
                self._latest[incident.id] = incident
            else:
                self._sorter.add(incident)
            if not earlier or incident.gravity > earlier.gravity:
                news.append(incident)
        return news

    def incidents(self) -> Iterator[Incident]:
        """Once, when the scan has ended."""
        return iter(sorted(self._latest.values(), key=attrgetter("rank"))) if self._follow else self._sorter.sorted()

    @property
    def assumptions(self) -> list[str]:
        files = Counter(text for scanned in self.files.values() for text in scanned.assumed)
        return [f"{text} ({counted(count, 'file')})" for text, count in files.items()]

    @property
    def is_empty(self) -> bool:
        return not (self.judged or self.skipped or self.damaged or self.errors or self.was_stopped)

    @property
    def status(self) -> int:
        """A scan is clean only if there were records, and every one was read."""
        found = self.severities.total() or self.verdicts[ALERT] or self.verdicts[REVIEW]
        return FAILED if self.errors or self.is_empty or (self.damaged and not found) else FOUND if found else CLEAN

    def __str__(self) -> str:
        severities = ", ".join(f"{self.severities[s]:,} {s}" for s in reversed(SEVERITIES) if self.severities[s])
        found = [f"{counted(self.severities.total(), 'incident')} ({severities})"] * bool(severities)
        found += [counted(self.verdicts[ALERT], "alert")] * bool(self.verdicts[ALERT])
        found += [f"{self.verdicts[REVIEW]:,} to review"] * bool(self.verdicts[REVIEW])
        nothing = "no findings" if self.status == CLEAN else "nothing found in what could be read"
        text = f"{counted(self.judged, 'record')} judged: {', '.join(found) or nothing}"
        others = {"skipped as irrelevant": self.skipped, "damaged": self.damaged}
        text += "".join(f"; {count:,} {name}" for name, count in others.items() if count)
        return text + (f"; {len(self.errors):,} of the files not scanned in full" if self.errors else "")
