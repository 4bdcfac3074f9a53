"""nano against the stock int8 MiniLM, side by side; and nano's cost by length and by interface.

python benchmarks/speed.py    (downloads the peer from Hugging Face; run it on an idle machine)
"""

import json
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import secjev
from secjev.checkpoint.sources import find_checkpoint
from secjev.packs import NAMES, get_pack
from secjev.packs.tool_results import TASKS
from secjev.runtime.onnx_session import onnxruntime
from secjev.runtime.threads import usable_cpus

# The one question about a text that nano answers itself, and that in four wordings.
ONE = {"operation": TASKS["operation"].question(description=None)}
FOUR = {f"operation {number}": TASKS["operation"].question(number, None) for number in range(4)}
COMMAND = str(Path(sys.executable).with_name("secjev"))

TOKENIZER = Tokenizer.from_file(str(find_checkpoint("nano") / "tokenizer.json"))
TOKENIZER.no_truncation()
TOKENIZER.no_padding()
WORDS = [word for word in map(TOKENIZER.id_to_token, range(2_000, 12_000)) if word.isalpha() and word.isascii()]
RANDOM = Random(0)


def machine() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", described, re.MULTILINE))
    cpu = ", ".join(map(" ".join, fields.items())) or platform.processor()
    vnni = "with" if "vnni" in described else "without"
    return f"{cpu}, {vnni} VNNI; {usable_cpus()} threads; ONNX Runtime {onnxruntime.__version__}"


def new_state(tokens: int) -> str:
    """Text of exactly this many tokens that no call has seen, so that no cache helps."""
    return " ".join("." if n % 15 == 14 else RANDOM.choice(WORDS) for n in range(tokens))


class Peer:
    """Xenova/all-MiniLM-L6-v2, with a row of state, instructions and options for each question."""

    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cpus()
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
        self._session = onnxruntime.InferenceSession(path, options)

    def batched(self, state: str, questions: dict[str, Any]) -> None:
        rows = [TOKENIZER.encode(state, _text(question)).ids for question in questions.values()]
        ids = np.array([row + [0] * (max(map(len, rows)) - len(row)) for row in rows])
        self._session.run(None, {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0})

    def row_by_row(self, state: str, questions: dict[str, Any]) -> None:
        for name, question in questions.items():
            self.batched(state, {name: question})


def _text(question: dict[str, Any]) -> str:
    options = question.get("criteria") or {"no": "", "yes": ""}
    return " ".join([question["instructions"], *(f"{name} {text}" for name, text in options.items())])


def race(entrants: Sequence[tuple[Callable[[str], object], int]], calls: int, rounds: int = 12) -> np.ndarray:
    """[entrant, round]: each function's median milliseconds on new states of its length.

    They take turns, and ratios are taken within a round, so that a shared machine's drift hits all alike.
    """
    times = np.empty((len(entrants), rounds, calls))
    for turn in range(rounds):
        for index, (function, tokens) in enumerate(entrants):
            time.sleep(0.1)  # lets the last entrant's threads stop spinning
            function(new_state(tokens))
            for call, state in enumerate([new_state(tokens) for _ in range(calls)]):
                start = time.perf_counter()
                function(state)
                times[index, turn, call] = 1000 * (time.perf_counter() - start)
    return np.median(times, axis=2)


def against_the_peer(model: secjev.Model) -> None:
    peer = Peer()
    for questions in (ONE, FOUR):
        functions = (model.ask, peer.batched, peer.row_by_row)[: 2 + (len(questions) > 1)]
        entrants = [(lambda state, f=f, q=questions: f(state, q), 300) for f in functions]
        ours, *ways = race(entrants, calls=5, rounds=20 if questions is ONE else 8)
        theirs = min(ways, key=median)
        low, middle, high = np.percentile(theirs / ours, (25, 50, 75))
        print(
            f"{len(questions)} question(s): nano {median(ours):.1f} ms, peer {median(theirs):.1f} ms, "
            f"{middle:.2f}x (quartiles {low:.2f} and {high:.2f})"
        )


def by_length(model: secjev.Model) -> None:
    tiny, short, long = race([(lambda state: model.ask(state, ONE), n) for n in (30, 800, 8_192)], calls=2, rounds=3)
    print(f"30 tokens {median(tiny):.1f} ms, 800 tokens {median(short):.1f} ms, 8,192 tokens {median(long):.0f} ms")
    print(f"8,192 tokens cost {median(long / short):.1f}x what 800 do")
    for tokens in (30, 300):
        requests = [{"state": new_state(tokens), "questions": ONE} for _ in range(150)]
        start = time.perf_counter()
        model.ask_many(requests)
        print(f"ask_many, {tokens} tokens: {len(requests) / (time.perf_counter() - start):.0f} requests a second")


def by_pack(model: secjev.Model) -> None:
    packs = [get_pack(name) for name in NAMES]
    asks = [lambda _, pack=pack: model.ask(next(iter(pack.states.values())), pack.questions) for pack in packs]
    times = race([(ask, 1) for ask in asks], calls=4, rounds=3)
    print(", ".join(f"{pack.name} {median(own):.1f} ms" for pack, own in zip(packs, times, strict=True)))


@contextmanager
def server() -> Iterator[tuple[str, int]]:
    """Its address and its process id."""
    with subprocess.Popen([COMMAND, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.findall(r"http://(\S+)", process.stderr.readline())[0], process.pid
        finally:
            process.terminate()


def measured(*command: str | Path) -> tuple[float, float]:
    """Seconds and peak MB. A small launcher takes them, since a child's peak starts from its parent's."""
    launcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).returncode < 2;"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)"
    )
    seconds, megabytes = map(float, subprocess.check_output([sys.executable, "-c", launcher, *command]).split())
    return seconds, megabytes


def cold_start() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "request.json")
        for tokens in (300, 8_192):
            path.write_text(json.dumps({"state": new_state(tokens), "questions": ONE}))
            seconds, megabytes = np.median([measured(COMMAND, "ask", path) for _ in range(5)], axis=0)
            print(f"cold `secjev ask`, {tokens:,} tokens: {seconds:.2f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    print(machine())
    nano = secjev.load()
    against_the_peer(nano)
    by_length(nano)
    by_pack(nano)
    cold_start()
