"""What a scan is asked to do. It is sent to Ray's workers as it is."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from pathlib import Path
from typing import Any

from secjev.packs import get_pack
from secjev.packs.logons import Thresholds
from secjev.packs.reading.addresses import Ranges, is_within
from secjev.packs.reading.times import Calendar
from secjev.protocol.errors import SecjevError
from secjev.scan.baseline import Limits
from secjev.scan.finding import is_date
from secjev.scan.own_pack import JSON, OwnPack, read_own_pack


@dataclass(frozen=True)
class Settings:
    model: dict[str, Any] = field(default_factory=dict)  # `load`'s arguments
    pack: str | None = None  # None: each file's own
    own_packs: tuple[OwnPack, ...] = ()
    policy: str | None = None
    thresholds: Thresholds = field(default_factory=Thresholds)
    quorum: int | None = None
    limits: Limits = field(default_factory=Limits)
    keep_ok: bool = False
    wants_findings: bool = True  # else only incidents
    follow: bool = False
    zone: tzinfo | None = None
    year: int | None = None
    day_first: bool | None = None
    since: float | None = None
    allow: Ranges = ()

    def calendar(self) -> Calendar:
        return Calendar(self.zone, self.year, self.day_first)

    def allows(self, name: str) -> bool:
        return is_within(name, self.allow)

    def is_too_old(self, time: float | None) -> bool:
        return self.since is not None and time is not None and is_date(time) and time < self.since


def with_packs(settings: Settings, packs: Sequence[str]) -> Settings:
    """Each is a built-in pack's name, or the path of a user's own."""
    paths = [Path(pack) for pack in packs if pack.lower().endswith(".toml")]
    names = {get_pack(pack).name for pack in packs if Path(pack) not in paths}
    own = tuple(map(read_own_pack, paths))
    names |= {JSON for pack in own if pack.reads == JSON}
    if len(names) > 1:
        raise SecjevError(f"files can't be read both as {' and as '.join(sorted(names))}")
    ids = Counter((pack.reads, name) for pack in own for name in pack.questions)
    if twice := [name for (_, name), count in ids.items() if count > 1]:
        raise SecjevError(f"two of your packs have a question {twice[0]!r}")
    return replace(settings, pack=next(iter(names), None), own_packs=own)
