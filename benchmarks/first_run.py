"""A new user's first run of `secjev-0.8b`, with random weights at full size, published on loopback.

python benchmarks/first_run.py    (takes minutes, and 7 GB in the temporary folder)
"""

import json
import sys
import tempfile
from pathlib import Path

import random_qwen

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

from publishing import as_new_user, hosting, publish, secjev_for  # noqa: E402

# A small launcher measures, since a child's peak memory starts from its parent's.
MEASURED = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); subprocess.run(sys.argv[1:], check=True);"
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(f'{time.perf_counter() - start:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU,',"
    " f'peak {used.ru_maxrss * 1024 / 1e9:.1f} GB', file=sys.stderr)"
)


def gigabytes(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e9


def rehearse(work: Path) -> None:
    random_qwen.make(work)
    publish(work / "checkpoint", work / "base", work / "site", shards=2)
    with hosting(work / "site") as site:
        command = *secjev_for(site), "ask", "--model", "secjev-0.8b", ROOT / "examples" / "tool_result.json"
        for run in ("first", "second"):
            before = site.requests
            result = as_new_user(site, work / "home", sys.executable, "-c", MEASURED, *command)
            print(f"The {run} run made {site.requests - before} requests, and said:\n{result.stderr}")
            result.check_returncode()
            print(json.loads(result.stdout)["answers"])
    print({cache.name: f"{gigabytes(cache):.1f} GB" for cache in (work / "home" / ".cache").iterdir()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rehearse(Path(folder))
