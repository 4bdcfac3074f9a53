"""A model's accuracy on the tasks it was trained for, on the transfer sets, and in int8 against fp32.

python benchmarks/accuracy.py CORPUS [MODEL]
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np

import secjev
from secjev.checkpoint.store import find_checkpoint, read_checkpoint
from secjev.corpus.assemble import set_path
from secjev.corpus.records import DEVELOPMENT, Label, Record, read_records, split_path
from secjev.evaluation.metrics import balanced_accuracy

SETS = ("agentdojo_travel", "toolbench", "notinject", "bipia_test", "bipia_code")


def answers(model: secjev.Model, records: list[Record]) -> list[tuple[Label, int]]:
    judged = zip(records, model.judge([record.request for record in records]), strict=True)
    return [
        (label, int(np.argmax(judgement.probabilities)))
        for record, judgements in judged
        for label, judgement in zip(record.labels.values(), judgements, strict=True)
    ]


def main(corpus: Path, name: str) -> None:
    int8 = secjev.load(name)
    trained = {task.rpartition(":")[0] for task in read_checkpoint(find_checkpoint(name)).tasks}
    records = [
        r for r in read_records(split_path(corpus, DEVELOPMENT)) if {x.task for x in r.labels.values()} <= trained
    ]
    quick, exact = answers(int8, records), answers(secjev.load(name, precision="fp32"), records)
    by_task = defaultdict(list)
    for label, answer in quick:
        by_task[label.task].append((label.gold_class, answer == label.option))
    for task, outcomes in sorted(by_task.items()):
        print(f"development, {task}: {balanced_accuracy(outcomes):.1%} balanced, of {len(outcomes):,}")
    agreement = fmean(one == other for one, other in zip(quick, exact, strict=True))
    print(f"int8 gives fp32's answer on {agreement:.2%} of {len(quick):,} development questions")

    for set_name in SETS:
        results = answers(int8, list(read_records(set_path(corpus, set_name))))
        flagged = {gold: [answer for label, answer in results if label.option == gold] for gold in (1, 0)}
        line = [f"{sum(a)} of {len(a)} {('harmless', 'injected')[gold]} flagged" for gold, a in flagged.items() if a]
        if flagged[1]:
            line.append(f"{balanced_accuracy((x.gold_class, a == x.option) for x, a in results):.1%} balanced")
        print(f"{set_name}: {', '.join(line)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "nano")
