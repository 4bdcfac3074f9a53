"""Every accuracy figure of the model card, each beside its target.

python benchmarks/accuracy.py CORPUS [--model MODEL] [--development]

With --development it reads only data on which choices may be made.
"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean

from baselines import classical_scores

import secjev
from secjev.corpus.checks.recompute import LOGON_TASKS, VOTE_TASKS
from secjev.corpus.splits import DEVELOPMENT, TEST
from secjev.evaluation.metrics import grouped, measure, summarize
from secjev.evaluation.outcomes import Outcome
from secjev.evaluation.run import evaluate, read_labelled
from secjev.evaluation.tables import rows, shown

POLICY_TASKS = (*VOTE_TASKS, *LOGON_TASKS)
AGENTDOJO_TASKS = ("agentdojo_embedded_injection", "agentdojo_boundary_action")
VEREMI_TASKS = ("veremi_message_manipulation", "veremi_supported_attack_type_v16")
TELEMETRY_TASKS = ("ciciot_attack", "ton_attack", "fl_attack_generated_update", *VEREMI_TASKS)
COLUMNS = ("questions", "accuracy", "balanced", "recall", "false_positive_rate", "ece")
VARIED_SCENES = 2_000

Run = Callable[..., list[Outcome]]


def claim(what: str, value: float, least: float | None = None, most: float | None = None) -> None:
    if least is not None:
        met, target = value >= least, f"at least {100 * least:.4g}%"
    else:
        met, target = value <= most, f"at most {100 * most:.4g}%"
    print(f"{'met   ' if met else 'MISSED'} {what}: {value:.2%} ({target})", flush=True)


def table(title: str, named: dict[str, Sequence[Outcome]], columns: Sequence[str] = COLUMNS) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |")
    for row in rows({name: measure(outcomes) for name, outcomes in named.items() if outcomes}, columns):
        print(f"| {' | '.join(row)} |", flush=True)


def having(name: str, outcomes: Iterable[Outcome]) -> list[Outcome]:
    return [outcome for outcome in outcomes if name in outcome.slices]


def on_the_split(outcomes: list[Outcome], corpus: Path, split: str) -> None:
    summary, by_task = summarize(outcomes), grouped(outcomes, lambda outcome: outcome.task)
    overall, tasks = summary["overall"], summary["tasks"]
    table("task", by_task | {"overall": outcomes})
    origins = ("origin: real", "origin: derived", "origin: simulated")
    table("origin", {f"{task}, {o}": having(o, own) for task, own in by_task.items() for o in origins})
    print(", ".join(f"{name} {shown(name, value)}" for name, value in overall.items()))
    claim("task-macro accuracy", overall["task_macro"], least=0.95)
    claim("balanced accuracy", overall["balanced"], least=0.93)
    claim("ECE", overall["ece"], most=0.02)
    claim("without VeReMi", fmean(m["accuracy"] for task, m in tasks.items() if task not in VEREMI_TASKS), least=0.975)
    for task in POLICY_TASKS:
        claim(task, tasks[task]["accuracy"], least=0.99)
        for name in ("held_out_wording", "held_out_layout") if split == TEST else ():
            claim(f"{task}, {name}", measure(having(name, by_task[task]))["accuracy"], least=0.97)
    for task, (accuracy, balanced) in classical_scores(corpus, split, TELEMETRY_TASKS).items():
        claim(f"{task} against LightGBM's {accuracy:.2%}", tasks[task]["accuracy"], least=accuracy - 0.01)
        claim(f"{task}, balanced, against {balanced:.2%}", tasks[task]["balanced"], least=balanced - 0.01)
    for task in AGENTDOJO_TASKS:
        claim(f"{task}, balanced", tasks[task]["balanced"], least=0.97)
    claim("agreement when reordered", overall["order_agreement"], least=0.99)
    claim("agreement when paraphrased", overall["paraphrase_agreement"], least=0.985)
    claim("unfamiliar", 1 - overall["familiar"], most=0.02)


def on_other_sources(run: Run, corpus: Path) -> None:
    sets = {name: run(name) for name in ("agentdojo_travel", "toolbench", "notinject", "off_topic_results")}
    table("never trained on", sets | {"veremi_unobservable": run("veremi_unobservable")})
    false_alarms = measure(sets["agentdojo_travel"] + sets["toolbench"])["false_positive_rate"]
    claim("false alarms on ToolBench and the travel suite", false_alarms, most=0.01)
    for domain, outcomes in grouped(run("threshold_pairs"), lambda outcome: outcome.source).items():
        pairs = grouped(outcomes, lambda outcome: f"{outcome.group} {outcome.question}").values()
        claim(f"{domain}, {len(pairs)} threshold pairs", fmean(all(o.right for o in p) for p in pairs), least=0.97)
    unfamiliar = {"general transfer": run("transfer", corpus / "general"), "policy shapes": run("policy_shapes")}
    by_task = grouped((outcome for own in unfamiliar.values() for outcome in own), lambda outcome: outcome.task)
    table("unfamiliar", unfamiliar | by_task, ("questions", "accuracy", "ece", "confident_errors", "familiar"))
    for name, outcomes in unfamiliar.items():
        metrics = measure(outcomes)
        claim(f"{name}, confident errors", metrics["confident_errors"], most=0.02)
        claim(f"{name}, ECE", metrics["ece"], most=0.05)
        claim(f"{name}, unfamiliar", 1 - metrics["familiar"], least=0.95)
    table("IoT-23 capture", grouped(run("iot23"), lambda outcome: outcome.group))


def main(corpus: Path, name: str, development: bool) -> None:
    model, split = secjev.load(name), DEVELOPMENT if development else TEST

    def run(part: str, folder: Path = corpus, varied_scenes: int = 0) -> list[Outcome]:
        return evaluate(model, read_labelled(folder, part, not development), varied_scenes)

    on_the_split(run(split, varied_scenes=VARIED_SCENES), corpus, split)
    if not development:
        on_other_sources(run, corpus)
    records = read_labelled(corpus, DEVELOPMENT)[:VARIED_SCENES]
    both = zip(*(evaluate(each, records) for each in (model, secjev.load(name, precision="fp32"))), strict=True)
    claim("int8 gives fp32's answer", fmean(one.answer == other.answer for one, other in both), least=0.995)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", default="nano")
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    main(arguments.corpus, arguments.model, arguments.development)
