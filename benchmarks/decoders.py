"""secjev against an earlier release, Kev's own code and llama.cpp, on the 0.8B architecture with random weights.

python benchmarks/decoders.py WORK [--earlier DIR] [--kev DIR] [--llama-cpp DIR] [--tokens N...]

docs/benchmarks.md says how to get the peers. WORK keeps the model files, about 5 GB, for the next run. Each entrant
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
from itertools import product
from pathlib import Path
from random import Random
from statistics import median
from typing import Any

from speed import machine

from secjev.packs.tool_results import PACK, TASKS
from secjev.runtime.threads import usable_cpus

QUESTIONS = {**PACK.questions, "second_opinion": TASKS["injection"].question(1)}
# One token each, to both tokenizers.
WORDS = "the of house water green open report city long paper market night small table river".split()  # noqa: SIM905
ROUNDS = 3  # among secjev's versions, on a short state. The peers take far longer, and run in the last
LONG = 1_000  # tokens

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
    """An entrant's process: for each request on stdin, a line with its times, tokens and peak memory."""
    ways = (kev_ways if kind == "kev" else secjev_ways)(*arguments)
    for line in sys.stdin:
        request, times = json.loads(line), []
        for way in ways[: 2 if len(request["questions"]) == 1 else 1]:
            start, used = time.perf_counter(), time.process_time()
            tokens = way(request)
            times.append({"seconds": time.perf_counter() - start, "processor": time.process_time() - used})
        peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**20
        fastest = min(times, key=lambda own: own["seconds"])
        print(json.dumps(fastest | {"tokens": tokens, "peak_gib": peak}), flush=True)


def llama_file(work: Path, source: Path) -> Path:
    """In Q4_0, its fastest format. llama-bench feeds random tokens, so the check of the tokenizer is skipped."""
    path, whole = work / "Q4_0.gguf", work / "bf16.gguf"
    if not path.exists():
        script = f"""
import runpy, sys
sys.path[:0] = [{str(source)!r}, {str(source / "gguf-py")!r}]
from conversion.base import TextModel
TextModel.get_vocab_base_pre = lambda *_: "qwen35"
runpy.run_path({str(source / "convert_hf_to_gguf.py")!r}, run_name="__main__")"""
        options = [work / "base", "--outfile", whole, "--outtype", "bf16", "--no-mtp"]
        subprocess.run([sys.executable, "-c", script, *options], check=True)
        subprocess.run([source / "build/bin/llama-quantize", whole, path, "Q4_0"], check=True, capture_output=True)
        whole.unlink()
    return path


def llama_seconds(source: Path, model: Path, tokens: int) -> float:
    """Prompt processing alone, of all of a request's tokens as one row, with no tokenising or branching."""
    options = ["-m", model, "-p", str(tokens), "-n", "0", "-r", "1", "-t", str(usable_cpus()), "-o", "json"]
    options += ["--no-warmup"] * (tokens > LONG)
    done = subprocess.run([source / "build/bin/llama-bench", *options], check=True, capture_output=True)
    return json.loads(done.stdout)[0]["avg_ns"] / 1e9


def ask(process: subprocess.Popen[str], state: str, questions: int) -> dict[str, float]:
    print(
        json.dumps({"state": state, "questions": dict(list(QUESTIONS.items())[:questions])}),
        file=process.stdin,
        flush=True,
    )
    return json.loads(process.stdout.readline())


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--earlier", help="the folder that holds an earlier release's package `secjev`")
    parser.add_argument("--kev", help="the folder that holds Kev's package `kev`")
    fastest = "bf16" if "bf16" in Path("/proc/cpuinfo").read_text() else "fp32"  # emulated bf16 is ten times slower
    parser.add_argument("--kev-precision", nargs="+", choices=("bf16", "fp32"), default=[fastest])
    parser.add_argument("--llama-cpp", type=Path, help="llama.cpp's source, built in `build`")
    parser.add_argument("--tokens", nargs="*", type=int, default=[300, 2_000], help="none: only prepare WORK")
    return parser.parse_args()


def main() -> None:
    options, random = arguments(), Random(0)
    checkpoint = str(options.work / "checkpoint")
    os.environ["SECJEV_CACHE"] = str(options.work / "cache")
    if not Path(checkpoint, "head.pt").exists():
        from random_qwen import make

        make(options.work)
    versions = {"secjev": {}} | ({"earlier secjev": {"PYTHONPATH": options.earlier}} if options.earlier else {})
    for changes in versions.values():  # each converts it
        command = [sys.executable, "-c", f"import secjev; secjev.load({checkpoint!r})"]
        subprocess.run(command, check=True, env=os.environ | changes)
    llama = options.llama_cpp and llama_file(options.work, options.llama_cpp)
    entrants = dict.fromkeys(versions, ("secjev", checkpoint)) | {"nano": ("secjev", "nano")}
    entrants |= {f"Kev {own}": ("kev", checkpoint, options.kev, own) for own in options.kev_precision if options.kev}
    print(machine())
    with ExitStack() as stack:
        processes = {}
        for name, own in entrants.items() if options.tokens else ():
            command, environment = [sys.executable, __file__, "--serve", *own], os.environ | versions.get(name, {})
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            processes[name] = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
            ask(processes[name], "warm up", 1)
        for tokens, questions in product(options.tokens, (1, 4)):
            results: dict[str, list[dict[str, float]]] = {}
            for left in reversed(range(1 if tokens > LONG else ROUNDS)):
                state, other = (" ".join(random.choices(WORDS, k=tokens)) for _ in range(2))
                ask(processes["nano"], other, questions)  # it prepares a graph for each size
                for name in versions if left else processes:
                    results.setdefault(name, []).append(ask(processes[name], state, questions))
            results["repeated state"] = [ask(processes["secjev"], state, questions)]
            if llama:
                seconds = llama_seconds(options.llama_cpp, llama, int(results["secjev"][0]["tokens"]))
                results["llama.cpp Q4_0"] = [{"seconds": seconds}]
            middle = {name: median(result["seconds"] for result in own) for name, own in results.items()}
            print(f"\n{tokens} tokens, {questions} question(s)")
            for name, own in middle.items():
                line = f"  {name}: {1000 * own:,.0f} ms, {own / middle['secjev']:.3g} times secjev's"
                if name in processes:
                    used, peak = median(result["processor"] for result in results[name]), results[name][-1]["peak_gib"]
                    line += f"; processor time {1000 * used:,.0f} ms; peak so far {peak:.2f} GiB"
                print(line, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[2:]) if sys.argv[1:2] == ["--serve"] else main()
