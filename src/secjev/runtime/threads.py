"""How many threads this process can keep busy, and work shared among them."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_MOST_UNDER_WAY = 4


def spread(function: Callable[[Any], _Result], items: Sequence[Any], threads: int) -> list[_Result]:
    if min(threads, len(items)) <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def in_order(function: Callable[[Any], _Result], items: Iterable[Any], threads: int) -> Iterator[_Result]:
    """As `map`, with a few items under way at once. For work that spreads by itself, but not all the time."""
    with ThreadPoolExecutor(threads := min(threads, _MOST_UNDER_WAY)) as pool:
        waiting = deque[Future[_Result]]()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)


def usable_cpus(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The CPUs that this process may run on, capped by its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = math.inf
    # A quota can stand on the process's own group or on any group above it.
    for line in ["0::/", "0:cpu:/", *_text(membership).splitlines()]:
        _, controllers, group = line.split(":", 2)
        if controllers == "" or "cpu" in controllers.split(","):
            own = Path(group.lstrip("/"))
            quota = min(quota, *(_quota(cgroups / controllers / folder) for folder in (own, *own.parents)))
    return max(1, int(min(allowed, quota)))


def _quota(folder: Path) -> float:
    version_1 = _text(folder / "cpu.cfs_quota_us").split() + _text(folder / "cpu.cfs_period_us").split()
    match _text(folder / "cpu.max").split() or version_1:
        case [quota, period] if quota.isdigit():  # no limit is written "max" or "-1"
            return int(quota) / int(period)
    return math.inf


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
