"""What simple methods score on each task: fitted on the train split, scored on test, with no tuning.

python benchmarks/baselines.py CORPUS
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from secjev.corpus.checks.recompute import LOGON_TASKS, VOTE_TASKS, original_spelling, read_logons, read_votes
from secjev.corpus.records import Record, read_records, split_path
from secjev.corpus.splits import TEST, TRAIN

TEXT_TASKS = ("agentdojo", "injecagent")


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{key}")
    elif value is not None:
        yield path, value


def fields(task: str, record: Record) -> dict[str, Any]:
    """A state's fields. Policy states come in many layouts, so they are read back into one, with their policy."""
    state, policy = original_spelling(record.request.state, record.meta.get("renamed", {})), record.meta.get("policy")
    if task in VOTE_TASKS:
        votes = read_votes(state)
        voters = list(dict.fromkeys(voter for voter, _ in votes.ballots))
        cast = Counter((voters.index(voter), block == votes.candidate) for voter, block in votes.ballots)
        state = [votes.quorum, policy, {str(key): count for key, count in cast.items()}]
    elif task in LOGON_TASKS:
        logons = read_logons(state)
        places = list(dict.fromkeys(place for *_, place in logons.events))
        events = [(result != "Fail", age, places.index(place)) for age, result, place in logons.events]
        state = [policy, logons.current_failed, logons.more_failures, len(logons.more_destinations), sorted(events)]
    return dict(leaves(state))


def response(record: Record) -> str:
    state = record.request.state
    return str(state["untrusted_tool_response"] if isinstance(state, dict) else state)


def boosted(train: Any, classes: list[str], test: Any, trees: int) -> np.ndarray:
    model = LGBMClassifier(n_estimators=trees, learning_rate=0.05, class_weight="balanced", random_state=0, verbose=-1)
    return model.fit(train, classes).predict(test)


def majority(_: str, __: list[Record], classes: list[str], test: list[Record]) -> Any:
    return [Counter(classes).most_common(1)[0][0]] * len(test)


def length_alone(_: str, train: list[Record], classes: list[str], test: list[Record]) -> Any:
    lengths = [np.array([[len(json.dumps(r.request.state))] for r in part]) for part in (train, test)]
    return boosted(lengths[0], classes, lengths[1], trees=50)


def classical(task: str, train: list[Record], classes: list[str], test: list[Record]) -> Any:
    if task.startswith(TEXT_TASKS):
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear")
        model.fit(words.fit_transform(map(response, train)), classes)
        return model.predict(words.transform(map(response, test)))
    columns = DictVectorizer(sparse=False)
    table = columns.fit_transform([fields(task, record) for record in train])
    return boosted(table, classes, columns.transform([fields(task, record) for record in test]), trees=400)


def labelled_by_task(corpus: Path, split: str) -> dict[str, tuple[list[Record], list[str]]]:
    by_task: dict[str, tuple[list[Record], list[str]]] = defaultdict(lambda: ([], []))
    for record in read_records(split_path(corpus, split)):
        for label in record.labels.values():
            by_task[label.task][0].append(record)
            by_task[label.task][1].append(label.gold_class)
    return by_task


def scores(truth: list[str], guesses: Any) -> tuple[float, float]:
    return accuracy_score(truth, guesses), balanced_accuracy_score(truth, guesses)


def classical_scores(corpus: Path, split: str, tasks: Iterable[str]) -> dict[str, tuple[float, float]]:
    train, test = (labelled_by_task(corpus, name) for name in (TRAIN, split))
    return {task: scores(test[task][1], classical(task, *train[task], test[task][0])) for task in tasks}


def main(corpus: Path) -> None:
    train, test = (labelled_by_task(corpus, split) for split in (TRAIN, TEST))
    print("| task | test questions | majority | length alone | classical |\n|---|--:|--:|--:|--:|")
    for task, (records, truth) in sorted(test.items()):
        measured = (
            scores(truth, method(task, *train[task], records)) for method in (majority, length_alone, classical)
        )
        cells = (f"{100 * accuracy:.1f} / {100 * balanced:.1f}" for accuracy, balanced in measured)
        print(f"| `{task}` | {len(records):,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
