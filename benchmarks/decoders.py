"""secjev against Kev's own code and llama.cpp, on the 0.8B architecture with random weights.

python benchmarks/decoders.py WORK --kev DIR [--llama-cpp DIR]

docs/benchmarks.md says how to get the peers. WORK keeps the model files, about 6 GB, for the next run. Each entrant
has a process of its own, and they take turns. Run it on an idle machine with 12 GB of memory.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

from secjev.packs.tool_results import PACK, TASKS
from secjev.runtime.threads import usable_cpus

QUESTIONS = {**PACK.questions, "second_opinion": TASKS["injection"].question(1)}
# One token each, to both tokenizers.
WORDS = "the of house water green open report city long paper market night small table river".split()  # noqa: SIM905
CASES = {(300, 1): 3, (300, 4): 3, (2_000, 1): 1, (2_000, 4): 1}  # state tokens and questions, and how many rounds
FORMATS = ("Q4_0", "Q8_0")

Ask = Callable[[dict[str, Any]], int]  # answers a request, and gives its number of tokens


def secjev_ways(model: str) -> list[Ask]:
    import secjev

    loaded = secjev.load(model)
    return [lambda request: loaded.ask(**request)["usage"]["input_tokens"]]


def kev_ways(checkpoint: str, kev: str, dtype: str) -> list[Ask]:
    """`probs` shares the state among questions. `forward` doesn't, and so can only win on one question."""
    sys.path.insert(0, kev)
    import torch
    from kev import api
    from kev.checkpoint import LoadOptions, load
    from kev.model import admit

    torch.set_num_threads(usable_cpus())
    tokenizer, model = load(checkpoint, "cpu", LoadOptions(dtype=torch.bfloat16 if dtype == "bf16" else None))

    @torch.no_grad()
    def ask(method: Callable[[Any], Any], request: dict[str, Any]) -> int:
        encoded = admit(model, tokenizer, api.to_record(api.SystemOneRequest(**request))[0])
        method(encoded)
        return len(encoded["ids"])

    return [lambda request, method=method: ask(method, request) for method in (model.probs, model.forward)]


def serve(kind: str, *arguments: str) -> None:
    """An entrant's process: for each request on stdin, a line with its seconds, tokens and peak memory."""
    ways = (kev_ways if kind == "kev" else secjev_ways)(*arguments)
    for line in sys.stdin:
        request, seconds = json.loads(line), []
        for way in ways[: 2 if len(request["questions"]) == 1 else 1]:
            start = time.perf_counter()
            tokens = way(request)
            seconds.append(time.perf_counter() - start)
        peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**20
        print(json.dumps({"seconds": min(seconds), "tokens": tokens, "peak_gib": peak}), flush=True)


def llama_files(work: Path, source: Path) -> list[Path]:
    """The converter's check of the tokenizer is skipped: llama-bench feeds random tokens."""
    paths, whole = [work / f"{name}.gguf" for name in FORMATS], work / "bf16.gguf"
    if not all(path.exists() for path in paths):
        script = f"""
import runpy, sys
sys.path[:0] = [{str(source)!r}, {str(source / "gguf-py")!r}]
from conversion.base import TextModel
TextModel.get_vocab_base_pre = lambda *_: "qwen35"
runpy.run_path({str(source / "convert_hf_to_gguf.py")!r}, run_name="__main__")"""
        options = [work / "base", "--outfile", whole, "--outtype", "bf16", "--no-mtp"]
        subprocess.run([sys.executable, "-c", script, *options], check=True)
        for name, path in zip(FORMATS, paths, strict=True):
            subprocess.run([source / "build/bin/llama-quantize", whole, path, name], check=True, capture_output=True)
        whole.unlink()
    return paths


def llama_seconds(source: Path, model: Path, tokens: int) -> float:
    """Prompt processing alone, of all of a request's tokens as one row, with no tokenising or branching."""
    options = ["-m", model, "-p", str(tokens), "-n", "0", "-r", "1", "-t", str(usable_cpus()), "-o", "json"]
    options += ["--no-warmup"] * (tokens > 1_000)
    done = subprocess.run([source / "build/bin/llama-bench", *options], check=True, capture_output=True)
    return json.loads(done.stdout)[0]["avg_ns"] / 1e9


def ask(process: subprocess.Popen[str], state: str, questions: int) -> dict[str, float]:
    print(
        json.dumps({"state": state, "questions": dict(list(QUESTIONS.items())[:questions])}),
        file=process.stdin,
        flush=True,
    )
    return json.loads(process.stdout.readline())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--kev", required=True, help="the folder that holds Kev's package `kev`")
    parser.add_argument("--llama-cpp", type=Path, help="llama.cpp's source, built in `build`")
    options = parser.parse_args()
    checkpoint, random = str(options.work / "checkpoint"), Random(0)
    os.environ["SECJEV_CACHE"] = str(options.work / "cache")
    if not Path(checkpoint, "head.pt").exists():
        from random_qwen import make

        make(options.work)
    subprocess.run([sys.executable, "-c", f"import secjev; secjev.load({checkpoint!r})"], check=True)  # converts it
    models = llama_files(options.work, options.llama_cpp) if options.llama_cpp else []
    entrants = {"secjev": ("secjev", checkpoint), "nano": ("secjev", "nano")}
    entrants |= {f"Kev {dtype}": ("kev", checkpoint, options.kev, dtype) for dtype in ("fp32", "bf16")}
    with ExitStack() as stack:
        processes, peaks = {}, {}
        for name, arguments in entrants.items():
            command = [sys.executable, __file__, "--serve", *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes[name] = stack.enter_context(subprocess.Popen(command, **pipes))
            ask(processes[name], "warm up", 1)
        for (tokens, questions), rounds in CASES.items():
            seconds: dict[str, list[float]] = {}
            for _ in range(rounds):
                state = " ".join(random.choices(WORDS, k=tokens))
                ask(processes["nano"], state[::-1][: len(state) // 2], questions)  # it prepares a graph for each size
                ask(processes["nano"], f"{state} .", questions)
                results = {name: ask(process, state, questions) for name, process in processes.items()}
                results["repeated state"] = ask(processes["secjev"], state, questions)
                for path in models:
                    spent = llama_seconds(options.llama_cpp, path, int(results["secjev"]["tokens"]))
                    results[f"llama.cpp {path.stem}"] = {"seconds": spent}
                for name, result in results.items():
                    seconds.setdefault(name, []).append(result["seconds"])
                peaks = {name: results[name]["peak_gib"] for name in processes}
            middle = {name: median(own) for name, own in seconds.items()}
            print(f"\n{tokens} tokens, {questions} question(s)", flush=True)
            for name, own in middle.items():
                peak = f", peak so far {peaks[name]:.2f} GiB" if name in peaks else ""
                print(f"  {name}: {1000 * own:,.0f} ms, {own / middle['secjev']:.3g} times secjev's{peak}")
            print(f"  nano is {middle['Kev fp32'] / middle['nano']:.0f}x Kev's default", flush=True)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
