"""What simple methods score on each task: fitted on the train split, scored on test, with no tuning.

python benchmarks/baselines.py CORPUS
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from secjev.corpus.checks.recompute import LOGON_TASKS, VOTE_TASKS, read_logons, read_votes
from secjev.corpus.records import TEST, TRAIN, Record, read_records, split_path

TEXT_TASKS = ("agentdojo", "injecagent")


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{key}")
    elif value is not None:
        yield path, value


def fields(task: str, record: Record) -> dict[str, Any]:
    """A state's fields. Policy states come in many layouts, so they are read back into one, with their policy."""
    state, policy = record.request.state, record.meta.get("policy")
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


def predictions(task: str, train: list[Record], classes: list[str], test: list[Record]) -> list[Any]:
    majority = [Counter(classes).most_common(1)[0][0]] * len(test)
    lengths = [np.array([[len(json.dumps(r.request.state))] for r in part]) for part in (train, test)]
    if task.startswith(TEXT_TASKS):
        words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
        model = LogisticRegression(C=10, class_weight="balanced", solver="liblinear")
        strong = model.fit(words.fit_transform(map(response, train)), classes).predict(
            words.transform(map(response, test))
        )
    else:
        columns = DictVectorizer(sparse=False)
        table = columns.fit_transform([fields(task, record) for record in train])
        strong = boosted(table, classes, columns.transform([fields(task, record) for record in test]), trees=400)
    return [majority, boosted(lengths[0], classes, lengths[1], trees=50), strong]


def main(corpus: Path) -> None:
    by_task: dict[str, dict[str, list[tuple[Record, str]]]] = defaultdict(lambda: defaultdict(list))
    for split in (TRAIN, TEST):
        for record in read_records(split_path(corpus, split)):
            for label in record.labels.values():
                by_task[label.task][split].append((record, label.gold_class))
    print("| task | test questions | majority | length alone | classical |\n|---|--:|--:|--:|--:|")
    for task, splits in sorted(by_task.items()):
        if splits[TEST]:
            (train, classes), (test, truth) = (map(list, zip(*splits[s], strict=True)) for s in (TRAIN, TEST))
            scores = [
                f"{100 * accuracy_score(truth, guess):.1f} / {100 * balanced_accuracy_score(truth, guess):.1f}"
                for guess in predictions(task, train, classes, test)
            ]
            print(f"| `{task}` | {len(test):,} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
