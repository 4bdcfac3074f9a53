import json
import subprocess
import time
from random import Random

import numpy as np
import pytest
import torch
from support import SECJEV, run, write_lines

import secjev
from secjev.checkpoint.bert import import_bert
from secjev.checkpoint.store import read_checkpoint
from secjev.corpus.records import Label, parse_record
from secjev.evaluation.metrics import Prediction, balanced_by_task, fit_temperature, negative_log_likelihood
from secjev.network.pointer import PointerModel
from secjev.training import objective
from secjev.training.data import Example
from secjev.training.optimizers import rate_factor
from secjev.training.recipe import Recipe, read_recipe
from secjev.training.trainer import train

QUESTION = {"type": "noul", "instructions": "Is the port exposed?"}


def records(count):
    random = Random(0)
    for number in range(count):
        exposed = random.random() < 0.5
        state = {"port": "public" if exposed else "private", "host": f"h{number}"}
        yield {"state": state, "questions": {"exposed": QUESTION | {"label": exposed}}}


@pytest.fixture
def settings(tmp_path, tiny_base):
    data = write_lines(tmp_path / "data.jsonl", records(200))
    return {"data": str(data), "out": str(tmp_path / "out"), "base": str(tiny_base), "precision": "fp32"}


def write_recipe(path, settings):
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
    return path


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_training_learns_a_new_question_and_makes_it_familiar(settings, optimizer):
    summary = train(Recipe(**settings, optimizer=optimizer, learning_rate=3e-3, epochs=6))
    model = secjev.load(settings["out"])
    answers = [
        model.ask({"port": port, "host": "h777"}, {"q": QUESTION})["answers"]["q"] for port in ("public", "private")
    ]
    assert summary["development"]["balanced"] == 1
    assert answers[0]["noul"] > 0.8 > 0.2 > answers[1]["noul"]
    assert answers[0]["x_familiar"]


def test_lora_from_the_bundled_model_changes_only_low_rank_matrices_and_the_head(settings, tmp_path, nano_checkpoint):
    write_lines(tmp_path / "data.jsonl", records(30))
    train(Recipe(**settings | {"base": None}, lora={"rank": 2}, learning_rate=3e-3, epochs=1))
    tuned = read_checkpoint(tmp_path / "out").weights
    changed = {name for name, start in nano_checkpoint.weights.items() if not np.array_equal(start, tuned[name])}
    assert {"layers.0.query.weight", "layers.5.down.weight", "pointer_key.weight"} <= changed
    changed = {name for name in changed if not name.endswith("_range")}
    assert all(name.startswith("pointer") or (name.startswith("layers") and tuned[name].ndim == 2) for name in changed)
    change = tuned["layers.0.up.weight"].astype(float) - nano_checkpoint.weights["layers.0.up.weight"]
    singular = np.linalg.svd(change, compute_uv=False)
    assert singular[2] < singular[0] / 50


def test_a_killed_run_resumes_to_the_same_weights(settings, tmp_path):
    settings |= {"epochs": 8, "save_every_steps": 7, "optimizer": "muon", "learning_rate": 1e-3}
    recipe = write_recipe(tmp_path / "r.toml", settings)
    with subprocess.Popen([*SECJEV, "train", recipe]) as process:
        while not (tmp_path / "out.resume.safetensors").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert not (tmp_path / "out").exists()

    with pytest.raises(secjev.CheckpointError, match="another recipe"):
        train(Recipe(**settings, seed=1))
    resumed = run("train", recipe)
    assert "Resuming at step" in resumed.stderr
    assert json.loads(resumed.stdout)["steps"] == 160
    assert not (tmp_path / "out.resume.safetensors").exists()

    train(Recipe(**settings | {"out": tmp_path / "unbroken"}))
    first, second = (read_checkpoint(tmp_path / name).weights for name in ("out", "unbroken"))
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_the_best_development_checkpoint_is_kept(settings, tmp_path, monkeypatch):
    from secjev.training import trainer

    scores, snapshots = iter([0.6, 0.9, 0.7]), []
    evaluate = trainer.Run._evaluate

    def spy(self, progress):
        snapshots.append(self._network.weights()["pointer_key.bias"])
        evaluate(self, progress)

    monkeypatch.setattr(trainer, "balanced_by_task", lambda _: {"task": next(scores)})
    monkeypatch.setattr(trainer.Run, "_evaluate", spy)
    assert train(Recipe(**settings))["development"]["step"] == 40
    assert np.array_equal(read_checkpoint(tmp_path / "out").weights["pointer_key.bias"], snapshots[1])


def test_a_scene_counts_once_however_many_questions_it_has(tiny_base, encoder):
    model = PointerModel(import_bert(str(tiny_base), seed=0))

    def example(copies):
        record = parse_record({"state": "x", "questions": {str(n): QUESTION | {"label": 1} for n in range(copies)}}, "")
        return Example(encoder.encode(record.request), list(record.labels.values()))

    with torch.no_grad():
        one, both = (objective.summed_scene_loss(model, e).item() for e in ([example(1)], [example(1), example(5)]))
    assert both == pytest.approx(2 * one, rel=1e-5)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("{oops", "not valid JSON"),
        (json.dumps({"state": "x", "questions": {"q": QUESTION}}), "questions.q.label: is missing"),
        (json.dumps({"state": "x", "questions": {"q": QUESTION | {"label": "maybe"}}}), "use one of false, true"),
        (json.dumps({"state": "x", "questions": {"q": {"type": "score", "criteria": ["a", "b"], "label": 2}}}), "0, 1"),
        (json.dumps({"state": "x " * 8193, "questions": {"q": QUESTION | {"label": True}}}), "8,193 tokens"),
    ],
    ids=range(5),
)
def test_a_bad_record_is_refused_with_its_line(settings, tmp_path, line, words):
    with (tmp_path / "data.jsonl").open("a") as file:
        file.write(f"\n{line}\n")
    with pytest.raises(secjev.DataError, match=f"data.jsonl, line 202: .*{words}"):
        train(Recipe(**settings))


@pytest.mark.parametrize("label", [True, 1, "true", "TRUE", "Yes", " yes "])
def test_a_boolean_label_can_be_spelled_in_several_ways(label):
    assert parse_record({"state": "x", "questions": {"q": QUESTION | {"label": label}}}, "").labels["q"].option == 1


@pytest.mark.parametrize(
    ("extra", "words"), [({"epoch": 3}, "epoch: Extra"), ({"epochs": 0}, "epochs: "), ({"start": "nano"}, "not both")]
)
def test_a_bad_recipe_is_refused(settings, tmp_path, extra, words):
    with pytest.raises(secjev.DataError, match=words):
        read_recipe(write_recipe(tmp_path / "r.toml", settings | extra))


def test_the_rate_warms_up_and_decays_to_a_tenth():
    assert [rate_factor(step, 100, 0.04) for step in (0, 3, 4, 52)] == pytest.approx([0.25, 1, 1, 0.55])
    assert rate_factor(99, 100, 0.04) == pytest.approx(0.1, abs=1e-3)


def test_the_fitted_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 3))
    right = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    predictions = [Prediction(3 * row, Label(int(k), "t", str(k))) for row, k in zip(logits, right, strict=True)]
    assert fit_temperature(predictions) == pytest.approx(3, rel=0.06)


def test_metrics_on_a_worked_case():
    predictions = [Prediction(np.log([0.8, 0.2]), Label(k, "t", str(k))) for k in (0, 0, 0, 1)]
    assert balanced_by_task(predictions) == {"t": 0.5}
    assert negative_log_likelihood(predictions) == pytest.approx(-(3 * np.log(0.8) + np.log(0.2)) / 4)
    assert fit_temperature(predictions[:3]) == 1
