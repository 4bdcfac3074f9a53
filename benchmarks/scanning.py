"""The speed and memory of `secjev scan`. Run it on an idle machine.

python benchmarks/scanning.py DATA [rules] [sources] [model]
"""

import gzip
import json
import re
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from speed import COMMAND, measured

import secjev
from secjev.corpus.tool_results.transfer import toolbench_scenes
from secjev.packs.tool_results import PACK as TOOL_RESULTS
from secjev.packs.vehicles import PACK as VEHICLES
from secjev.packs.vehicles import read_beacons, track_state, tracks
from secjev.scan.run import scan
from secjev.scan.settings import Settings


def lines_of(data: Path, pattern: str) -> list[str]:
    return gzip.decompress(next(data.glob(pattern)).read_bytes()).decode().splitlines()


def later_sshd(lines: list[str], copy: int) -> Iterator[str]:
    day = time.strftime("%Y-%m-%dT", time.gmtime(1.7e9 + 86_400 * copy))
    return (day + line[7:] for line in lines)


def later_counts(lines: list[str], copy: int) -> Iterator[str]:
    """For lines that start with a count of seconds."""
    return (re.sub(r"^\d+", lambda found: str(int(found[0]) + 90_000 * copy), line) for line in lines)


LOGS = {"logs/sshd/OpenSSH*": later_sshd, "lanl/auth_day7*": later_counts, "iot23/*-21-1*": later_counts}


def by_rule(data: Path, scratch: Path) -> None:
    print("| log | records a second | with --incidents | time, at ten times the input | peak MB |")
    for pattern, later in LOGS.items():
        lines, results = lines_of(data, pattern)[:50_000], []
        for wanted in (50_000, 500_000):
            with scratch.open("w") as file:
                file.writelines(f"{line}\n" for copy in range(wanted // len(lines)) for line in later(lines, copy))
            results.append(measured(COMMAND, "scan", scratch))
        records = sum(batch.judged for batch in scan([(scratch,)], Settings(wants_findings=False)))
        (short, small), (long, large) = results
        rates = (round(records / time, -3) for time in (long, measured(COMMAND, "scan", "--incidents", scratch)[0]))
        cells = [*(f"{rate:,.0f}" for rate in rates), f"{long / short:.1f}x", f"{small:.0f}, {large:.0f}"]
        print(f"| `{pattern}` | {' | '.join(cells)} |", flush=True)


def many_sources(_: Path, scratch: Path) -> None:
    """Each fails once, all within four minutes."""
    for count in (40_000, 400_000):
        with scratch.open("w") as file:
            for n in range(count):
                (minute, second), source = divmod(240 * n // count, 60), f"{11 + (n >> 16)}.{n & 255}.{n >> 8 & 255}.7"
                said = f"Failed password for user{n % 50} from {source} port 4022 ssh2"
                file.write(f"Oct 14 09:{minute:02}:{second:02} gate sshd[{n}]: {said}\n")
        print("{:,} sources: {:.1f} s, {:.0f} MB".format(count, *measured(COMMAND, "scan", scratch)), flush=True)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def against_batches(name: str, path: Path, states: list, questions: dict) -> None:
    """Each side loads its model, and asks about each distinct state once."""
    requests = [{"state": state, "questions": questions} for state in {repr(s): s for s in states}.values()]
    ways = (lambda: secjev.load().ask_many(requests), lambda: deque(scan([(path,)], Settings()), 0))
    rounds = [[seconds(way) for way in ways] for _ in range(3)]
    print(f"{name}: {len(requests)} scenes at {median(batch / ours for batch, ours in rounds):.0%} of ask_many's rate")


def by_model(data: Path, scratch: Path) -> None:
    scratch.write_text("\n".join(lines_of(data, "veremi/traces/GridSybil_28800/traceJSON-11103-*")[:900]))
    states = [track_state(track) for track in tracks(read_beacons(scratch)) if len(track) > 1]
    against_batches("vehicle messages", scratch, states, dict(VEHICLES.questions))
    states = [scene.state for scene in toolbench_scenes(data)][:300]
    scratch.write_text("\n".join(map(json.dumps, states)))
    against_batches("ToolBench results", scratch, states, {"injection": TOOL_RESULTS.questions["injection"]})


PARTS = {"rules": by_rule, "sources": many_sources, "model": by_model}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for part in sys.argv[2:] or PARTS:
            PARTS[part](Path(sys.argv[1]), Path(folder, "log"))
