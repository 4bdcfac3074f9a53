"""The metrics and intervals, against scikit-learn and cases worked on paper."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import secjev
from secjev.evaluation.compare import compare
from secjev.evaluation.metrics import Scores, measure, summarize
from secjev.evaluation.outcomes import Outcome


def outcomes(rows, task="t", group=str, source="", **more):
    """From pairs of probabilities and a label."""
    return [
        Outcome(
            id=f"{task} {source} {n}",
            line=n,
            question="q",
            task=task,
            type="noul" if len(probabilities) == 2 else "choice",
            source=source,
            group=group(n),
            gold_class=str(label),
            options=list(map(str, range(len(probabilities)))),
            label=label,
            probabilities=list(probabilities),
            **more,
        )
        for n, (probabilities, label) in enumerate(rows)
    ]


def yes_no(pairs, **more):
    return outcomes([((1 - p, p), label) for p, label in pairs], **more)


def test_a_case_worked_on_paper():
    # Confidences 1, 0.95, 0.95, 0.75 and 0.7; the second and the last are wrong. The first three share the last bin.
    found = measure(yes_no([(1.0, 1), (0.95, 0), (0.05, 0), (0.75, 1), (0.3, 1)]))
    expected = {
        "questions": 5,
        "accuracy": 3 / 5,
        "balanced": (2 / 3 + 1 / 2) / 2,
        "recall": 2 / 3,
        "false_positive_rate": 1 / 2,
        "auroc": 4 / 6,
        "nll": -math.log(1 * 0.05 * 0.95 * 0.75 * 0.3) / 5,
        "brier": 2 * (0 + 0.95**2 + 0.05**2 + 0.25**2 + 0.7**2) / 5,
        "ece": (abs(2.9 - 2) + abs(0.75 - 1) + abs(0.7 - 0)) / 5,
        "confident_errors": 1 / 5,
        "decidable_at_1": 1 / 5,
        "familiar": None,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_tasks_weigh_equally_in_the_macro_and_questions_in_the_micro():
    both = yes_no([(0.9, 1)] * 9, task="large", slices=["a"]) + yes_no([(0.9, 0)], task="small", slices=["a", "b"])
    summary = summarize(both)
    assert (summary["overall"]["task_macro"], summary["overall"]["accuracy"]) == (0.5, 0.9)
    assert summary["tasks"]["large"]["auroc"] is None
    assert list(summary["slices"]) == ["b"]


def test_a_threshold_cannot_part_equal_confidences():
    assert measure(yes_no([(0.99, 1)] * 50 + [(0.8, 1)] * 47 + [(0.8, 0)] * 3))["decidable_at_1"] == 0.5
    assert measure(yes_no([(0.99, 1)] * 50 + [(0.8, 1)] * 47 + [(0.8, 0)] * 3))["decidable_at_5"] == 1
    assert measure(yes_no([(0.9, 0), (0.9, 1)]))["decidable_at_5"] == 0


def test_a_sure_mistake_costs_the_floor():
    assert measure(yes_no([(0.0, 1)]))["nll"] == pytest.approx(30 * math.log(10))


@pytest.mark.parametrize("options", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_the_metrics_are_scikit_learns(options, seed):
    random = np.random.default_rng(seed)
    counts = random.integers(1, 9, (400, options))  # many ties
    probabilities = counts / counts.sum(1, keepdims=True)
    labels = np.array([random.choice(options, p=row) for row in probabilities])
    answers, found = probabilities.argmax(1), measure(outcomes(zip(probabilities, labels.tolist(), strict=True)))
    assert found["accuracy"] == pytest.approx(sk.accuracy_score(labels, answers))
    assert found["balanced"] == pytest.approx(sk.balanced_accuracy_score(labels, answers))
    assert found["nll"] == pytest.approx(sk.log_loss(labels, probabilities))
    assert found["brier"] == pytest.approx(sk.brier_score_loss(labels, probabilities, scale_by_half=False))
    if options == 2:
        assert found["auroc"] == pytest.approx(sk.roc_auc_score(labels, probabilities[:, 1]))
        assert found["recall"] == pytest.approx(sk.recall_score(labels, answers))
        assert found["false_positive_rate"] == pytest.approx(1 - sk.recall_score(labels, answers, pos_label=0))


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 1)), min_size=1, max_size=30))
def test_the_whole_curve_ends_at_the_error_rate_and_compare_agrees_with_eval(pairs):
    answered = yes_no(pairs)
    found, (coverage, risk) = measure(answered), Scores.of(answered).risk_coverage()
    assert (coverage[-1], risk[-1]) == pytest.approx((1, 1 - found["accuracy"]))
    assert found["decidable_at_1"] <= found["decidable_at_5"]
    for name, row in compare(answered, answered[::-1])["overall"].items():
        assert row == pytest.approx({"first": found[name], "second": found[name], "difference": 0, "low": 0, "high": 0})


def interval(first, second):
    row = compare(first, second)["overall"]["accuracy"]
    return row["low"], row["high"]


def test_the_interval_is_that_of_a_paired_proportion_and_widens_with_groups():
    first, second = [(0.9, 1)] * 1000, [(0.1, 1)] * 200 + [(0.9, 1)] * 800
    half = 1.96 * math.sqrt(0.2 * 0.8 / 1000)
    assert interval(yes_no(first), yes_no(second)) == pytest.approx((-0.2 - half, -0.2 + half), abs=0.004)
    in_tens = [yes_no(pairs, group=lambda n: str(n // 10)) for pairs in (first, second)]
    assert interval(*in_tens) == pytest.approx((-0.2 - half * 10**0.5, -0.2 + half * 10**0.5), abs=0.015)


def test_every_resample_keeps_each_sources_share():
    first = yes_no([(0.9, 1)] * 30, source="a") + yes_no([(0.9, 1)] * 10, source="b")
    second = yes_no([(0.9, 1)] * 30, source="a") + yes_no([(0.1, 1)] * 10, source="b")
    assert interval(first, second) == (-0.25, -0.25)


def test_only_the_same_questions_can_be_compared():
    with pytest.raises(secjev.DataError, match="3 and 2 questions, and share 2"):
        compare(yes_no([(0.9, 1)] * 3), yes_no([(0.9, 1)] * 2))
