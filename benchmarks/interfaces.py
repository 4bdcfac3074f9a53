"""The paper's four ways to get a decision from a decoder, compared on SmolLM2-135M at equal, reduced data.

python benchmarks/interfaces.py CORPUS WORK [--scenes N] [--only NAME...]

Each is trained by the LoRA recipe into WORK, where a finished or interrupted run is taken up again. All are then asked
the same test questions. The pointer is also the check of int8 on real weights.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import secjev
from secjev.corpus.records import Record
from secjev.corpus.splits import seeded
from secjev.evaluation.compare import compare
from secjev.evaluation.metrics import grouped, summarize
from secjev.evaluation.run import evaluate, read_labelled
from secjev.training.recipe import Lora, Recipe
from secjev.training.trainer import train

BASE = "HuggingFaceTB/SmolLM2-135M"
# Short scenes of tasks that a small model can learn from a few hundred of them, with each source's share.
SOURCES = {"ton_iot_network": 0.6, "byzfl_mnist": 0.4}
GENERAL = {"banking77": 0.3, "snli": 0.3, "dates": 0.1, "missing_evidence": 0.1}
WAYS = {"pointer": "pointer", "pointer-no-general": "pointer", "answer-key": "answer_key", "classifier": "classifier"}
GENERAL_SCENES, QUESTIONS = 450, 1_000

# In a process of its own, so that the peak memory is the model's.
TIMING = """
import json, statistics, sys, time, secjev
model, seconds = secjev.load(sys.argv[1], state_cache_bytes=0), []
for request in json.load(sys.stdin):
    start = time.perf_counter()
    model.ask(**request)
    seconds.append(time.perf_counter() - start)
peak = int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
print(f"{1000 * statistics.median(seconds):.0f} ms a scene, peak {peak / 1024:.0f} MiB")
"""


def trained(out: Path, data: Path, shares: dict[str, float], count: int, rate: float, **origin: str) -> Path:
    if not out.exists():
        scenes = {source: round(share * count) for source, share in shares.items()}
        settings = {"epochs": 1, "evaluations": 1, "learning_rate": rate, "held_out_scenes": min(count, 120)}
        recipe = Recipe(data=data, out=out, scenes=scenes, lora=Lora(dropout=0), **settings, **origin)
        print(f"{out.name}: {train(recipe)['seconds']} s")
    return out


def test_scenes(corpus: Path, questions: int) -> list[Record]:
    by_source = grouped(read_labelled(corpus, test=True), lambda record: record.meta["source"])
    chosen = []
    for source in SOURCES:
        room = questions / len(SOURCES)
        for record in seeded(source).sample(by_source[source], len(by_source[source])):
            chosen += [record] if room > 0 else []
            room -= len(record.labels)
    return chosen


def check_int8(folder: Path, records: list[Record], outcomes: list) -> None:
    exact = evaluate(secjev.load(folder, precision="fp32"), records)
    same = fmean(one.answer == other.answer for one, other in zip(outcomes, exact, strict=True))
    print(f"  int8 gives fp32's answer on {same:.1%} of {len(exact):,} questions")


def check_isolation(folder: Path, records: list[Record]) -> None:
    """Each scene is also asked the questions of two others."""
    model, changes = secjev.load(folder, state_cache_bytes=0), []
    for record in records[::10]:
        asked = [record, *seeded(record.line).sample(records, 2)]
        questions = {f"{n}{name}": q for n, each in enumerate(asked) for name, q in each.request.questions.items()}
        request = record.request.model_copy(update={"questions": questions})
        apart = [request.model_copy(update={"questions": {name: q}}) for name, q in request.questions.items()]
        for together, [alone] in zip(*model.judge([request]), model.judge(apart), strict=True):
            changes += [abs(p - q) for p, q in zip(together.probabilities, alone.probabilities, strict=True)]
    print(f"  asked together or apart, a probability differs by at most {max(changes):.5f}")


def main(corpus: Path, work: Path, scenes: int, questions: int, only: list[str]) -> None:
    os.environ["SECJEV_CACHE"] = str(work / "cache")
    records, outcomes = test_scenes(corpus, questions), {}
    timed = json.dumps([record.request.model_dump(exclude={"model"}) for record in records[:: len(records) // 30]])
    for name in only:
        origin = {"base": BASE, "interface": WAYS[name]}
        if name == "pointer":
            origin = {
                "start": str(trained(work / "general", corpus / "general", GENERAL, GENERAL_SCENES, 6e-4, base=BASE))
            }
        folder = trained(work / name, corpus, SOURCES, scenes, 3e-4, **origin)
        outcomes[name] = evaluate(secjev.load(folder), records)
        overall = summarize(outcomes[name])["overall"]
        cost = subprocess.run(
            [sys.executable, "-c", TIMING, folder], input=timed, text=True, stdout=subprocess.PIPE, check=True
        )
        print(
            f"{name}: task-macro {overall['task_macro']:.1%}, balanced {overall['balanced']:.1%}, {cost.stdout}", end=""
        )
        if name == only[0]:
            check_int8(folder, records, outcomes[name])
            check_isolation(folder, records)
        else:
            row = compare(outcomes[only[0]], outcomes[name])["overall"]["task_macro"]
            print(f"  against {only[0]}: {row['difference']:+.1%} ({row['low']:+.1%} to {row['high']:+.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scenes", type=int, default=1_600, help="to train each on")
    parser.add_argument("--questions", type=int, default=QUESTIONS, help="to ask each")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS))
    main(**vars(parser.parse_args()))
