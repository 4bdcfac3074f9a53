"""Each reader's speed on a real log repeated to about 100,000 lines, and its peak memory at two sizes.

python benchmarks/readers.py DATA
"""

import gzip
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from pathlib import Path

from secjev.packs.connections import read_connections
from secjev.packs.logons import read_logons
from secjev.packs.traffic import read_windows
from secjev.packs.vehicles import read_beacons

FILES = {
    "logs/sshd/*.gz": read_logons,
    "logs/windows/*.gz": read_logons,
    "logs/zeek/*.gz": read_connections,
    "logs/suricata/*.gz": read_connections,
    "lanl/auth_day7*": read_logons,
    "toniot/*.gz": read_connections,
    "ciciot2023/merged*": read_windows,
    "veremi/traces/GridSybil_28800/traceJSON-11103-*": read_beacons,
}


def repeated(source: Path, target: Path, wanted: int) -> int:
    lines = gzip.decompress(source.read_bytes()).splitlines()
    header, body = (lines[:1], lines[1 : wanted + 1]) if ".csv" in source.name else ([], lines)
    copies = max(1, round(wanted / len(body)))
    target.write_bytes(b"\n".join(header + body * copies))
    return len(body) * copies


def main(data: Path, scratch: Path) -> None:
    print("| file | lines a second | peak kB at 10,000 / 100,000 lines |\n|---|--:|--:|")
    for pattern, reader in FILES.items():
        for source in sorted(data.glob(pattern)):
            peaks, times = [], []
            for wanted in (10_000, 100_000):
                lines = repeated(source, scratch, wanted)
                tracemalloc.start()
                deque(reader(scratch), maxlen=0)
                peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1000:,.0f}")
                tracemalloc.stop()
            for _ in range(3):
                start = time.perf_counter()
                deque(reader(scratch), maxlen=0)
                times.append(time.perf_counter() - start)
            print(f"| `{source.stem}` | {round(lines / sorted(times)[1], -3):,.0f} | {' / '.join(peaks)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder, "log"))
