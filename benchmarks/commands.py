"""Each command from its start to its end, on a small and a large input that nothing was tuned to.

python benchmarks/commands.py CORPUS DATA [check] [hook] [mcp] [scan] [eval] [train]

The texts are files of Python's own library. Run it on an idle machine.
"""

import argparse
import gzip
import json
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from shlex import quote

import numpy as np
from scanning import later_sshd, lines_of
from speed import COMMAND, machine, measured

from secjev.corpus.records import split_path
from secjev.corpus.splits import DEVELOPMENT, TRAIN, seeded

LIBRARY = Path(sysconfig.get_path("stdlib"))
SMALL = LIBRARY / "colorsys.py"
LARGE = sorted([*LIBRARY.glob("email/*.py"), *LIBRARY.glob("logging/*.py"), *LIBRARY.glob("http/*.py")])
READER = """
import json, sys
for line in sys.stdin:
    call = json.loads(line)
    content = [{"type": "text", "text": open(call["params"]["arguments"]["path"]).read()}]
    print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": {"content": content}}), flush=True)
"""

Cases = Iterator[tuple[str, str]]  # what the input is, and the arguments of `secjev` for a shell


def size(files: list[Path]) -> str:
    return f"{sum(file.stat().st_size for file in files) / 1000:,.0f} kB in {len(files)} file(s)"


def saved(path: Path, lines: list[str]) -> str:
    path.write_text("".join(f"{line}\n" for line in lines))
    return quote(str(path))


def check(work: Path, *_: Path) -> Cases:
    for files in ([SMALL], LARGE):
        yield size(files), f"check {' '.join(quote(str(file)) for file in files)}"


def hook(work: Path, *_: Path) -> Cases:
    for file in (SMALL, LIBRARY / "difflib.py"):
        output = {"stdout": file.read_text(), "stderr": "", "interrupted": False}
        event = {"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_response": output}
        yield size([file]), f"hook claude-code < {saved(work / 'event', [json.dumps(event)])}"


def mcp(work: Path, *_: Path) -> Cases:
    for files in ([SMALL], LARGE):
        calls = [
            {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": {"name": "read", "arguments": {"path": path}}}
            for n, path in enumerate(map(str, files))
        ]
        requests = saved(work / "calls", list(map(json.dumps, calls)))
        yield size(files), f"mcp -- {quote(sys.executable)} -c {quote(READER)} < {requests}"


def scan(work: Path, _: Path, data: Path) -> Cases:
    lines = lines_of(data, "logs/sshd/elastic*")
    for count in (200, 500_000):
        copies = (line for copy in range(count) for line in later_sshd(lines, copy))
        yield f"{count:,} lines of sshd", f"scan {saved(work / 'auth.log', list(islice(copies, count)))} --incidents"


def scenes(work: Path, corpus: Path, split: str, count: int) -> str:
    lines = gzip.decompress(split_path(corpus, split).read_bytes()).decode().splitlines()
    return saved(work / "scenes.jsonl", seeded(split).sample(lines, count))


def evaluate(work: Path, corpus: Path, _: Path) -> Cases:
    for count in (20, 1_000):
        yield f"{count:,} scenes", f'eval {scenes(work, corpus, DEVELOPMENT, count)} --out "$(mktemp -up {work})"'


def train(work: Path, corpus: Path, _: Path) -> Cases:
    for count in (50, 1_000):
        scenes(work, corpus, TRAIN, count)
        keys = {"data": str(work / "scenes.jsonl"), "out": str(work / "model"), "epochs": 1}
        recipe = saved(work / "recipe.toml", [f"{key} = {json.dumps(value)}" for key, value in keys.items()])
        yield f"{count:,} scenes, one epoch", f"train {recipe} && rm -r {quote(keys['out'])}"


PARTS: dict[str, Callable[..., Cases]] = {own.__name__: own for own in (check, hook, mcp, scan)}
PARTS |= {"eval": evaluate, "train": train}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts:
            for runs, (what, rest) in zip(
                (3, 1), PARTS[name](Path(folder), arguments.corpus, arguments.data), strict=True
            ):
                taken = [measured("sh", "-c", f"{quote(COMMAND)} {rest}") for _ in range(runs)]
                seconds, megabytes = np.median(taken, axis=0)
                print(f"| `{name}` | {what} | {seconds:.2f} s | {megabytes:.0f} MB |", flush=True)
