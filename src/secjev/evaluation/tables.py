"""Metrics as people read them, on a terminal and in the report."""

from collections.abc import Iterable, Mapping

from secjev.evaluation.metrics import Metrics

TITLES = {
    "questions": "Questions",
    "task_macro": "Task-macro accuracy",
    "accuracy": "Accuracy",
    "balanced": "Balanced accuracy",
    "recall": "Recall",
    "false_positive_rate": "False-positive rate",
    "auroc": "AUROC",
    "nll": "NLL",
    "brier": "Brier",
    "ece": "ECE",
    "confident_errors": "Confident errors",
    "decidable_at_1": "Decidable at 1% error",
    "decidable_at_5": "Decidable at 5% error",
    "familiar": "Familiar",
    "paraphrase_agreement": "Same when paraphrased",
    "order_agreement": "Same when reordered",
}


def shown(metric: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return "-"
    return format(value, sign + {"questions": ",", "auroc": ".4f", "nll": ".4f", "brier": ".4f"}.get(metric, ".2%"))


def weakest_first(named: Mapping[str, Metrics]) -> dict[str, Metrics]:
    """By balanced accuracy, since plain accuracy flatters a model that misses a rare class."""
    return dict(sorted(named.items(), key=lambda item: (item[1]["balanced"], item[1]["accuracy"])))


def rows(named: Mapping[str, Metrics], metrics: Iterable[str]) -> list[list[str]]:
    return [[name, *(shown(metric, values[metric]) for metric in metrics)] for name, values in named.items()]
