"""`secjev scan` beside fail2ban on the public sshd logs: whom each reports, and how long each takes.

python benchmarks/against_fail2ban.py DATA [FAIL2BAN-REGEX [ITS OPTIONS]]
"""

import gzip
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

SCAN = [sys.executable, "-m", "secjev", "scan"]
MAX_RETRY, FIND_SECONDS = 5, 600  # fail2ban's defaults
LINES = 100_000


def output(*command: str | Path) -> list[str]:
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode < 2 and done.stdout, done.stderr
    return done.stdout.splitlines()


def banned(peer: list[str], path: Path) -> set[str]:
    failures = defaultdict(list)
    for moment, source in map(str.split, output(*peer, "-o", "<time> <ip>", path, "sshd")):
        failures[source].append(float(moment))
    spans = ((source, zip(times, times[MAX_RETRY - 1 :], strict=False)) for source, times in failures.items())
    return {source for source, pairs in spans if any(last - first <= FIND_SECONDS for first, last in pairs)}


def repeated(lines: list[str]) -> Iterator[str]:
    """Each copy starts after the one before."""
    times = [datetime.strptime(f"2001 {line[:15]}", "%Y %b %d %H:%M:%S") for line in lines]
    span = timedelta(days=(times[-1] - times[0]).days + 1)
    for copy in range(LINES // len(lines)):
        for moment, line in zip(times, lines, strict=True):
            yield f"{moment + copy * span:%b %d %H:%M:%S}{line[15:]}\n"


def seconds(*command: str | Path) -> float:
    start = time.perf_counter()
    output(*command)
    return time.perf_counter() - start


def main(data: Path, peer: list[str], path: Path) -> None:
    print("| log | fail2ban bans | of those, in no incident | incidents | secjev's speed against it |")
    for source in sorted((data / "logs" / "sshd").glob("*.gz")):
        lines = gzip.decompress(source.read_bytes()).decode().splitlines()
        path.write_text("".join(f"{line}\n" for line in lines))
        bans, incidents = banned(peer, path), list(map(json.loads, output(*SCAN, "--incidents", path)))
        missed = bans - {address for incident in incidents for address in incident["sources"]}
        path.write_text("".join(repeated(lines)))
        ratio = median(seconds(*peer, path, "sshd") / seconds(*SCAN, path) for _ in range(3))
        print(
            f"| `{source.stem}` | {len(bans)} | {sorted(missed) or 0} | {len(incidents)} | {ratio:.1f}x |", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), sys.argv[2:] or ["fail2ban-regex"], Path(folder, "auth.log"))
