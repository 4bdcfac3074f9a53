import json
from random import Random

import numpy as np
import pytest
import torch
from support import NOUL, QUESTION, records, write_lines, write_recipe

import secjev
from secjev.checkpoint.bert import import_bert
from secjev.checkpoint.format import TrainedTask
from secjev.checkpoint.store import read_checkpoint
from secjev.corpus.others import other_question
from secjev.corpus.records import Label, parse_record
from secjev.network.attention import attend
from secjev.network.batch import Group
from secjev.network.pointer import PointerModel
from secjev.packs import get_pack
from secjev.training.calibration import (
    Prediction,
    balanced_by_task,
    fit_temperature,
    negative_log_likelihood,
    with_temperatures,
)
from secjev.training.data import load_data
from secjev.training.encoder_student import EncoderStudent
from secjev.training.lessons import Teacher
from secjev.training.objective import Objective, companions
from secjev.training.optimizers import _MuonInFp32, take_step
from secjev.training.probes import with_probes
from secjev.training.recipe import Recipe, read_recipe
from secjev.training.student import hardest
from secjev.training.trainer import train

LABELLED = QUESTION | {"label": True}


@pytest.fixture
def settings(tmp_path, tiny_base):
    data = write_lines(tmp_path / "data.jsonl", records(200))
    return {"data": str(data), "out": str(tmp_path / "out"), "base": str(tiny_base), "precision": "fp32"}


@pytest.mark.parametrize(("optimizer", "rate"), [("adamw", 3e-3), ("muon", 1e-2)])
def test_training_learns_a_new_question_and_makes_it_familiar(settings, optimizer, rate):
    summary = train(Recipe(**settings, optimizer=optimizer, learning_rate=rate, epochs=6))
    model = secjev.load(settings["out"])
    answers = [
        model.ask({"port": port, "host": "h777"}, {"q": QUESTION})["answers"]["q"] for port in ("public", "private")
    ]
    assert summary["development"]["balanced"] == 1
    assert answers[0]["noul"] > 0.8 > 0.2 > answers[1]["noul"]
    assert answers[0]["x_familiar"]
    other = model.ask({"port": "public", "host": "h777"}, {"q": NOUL})["answers"]["q"]
    assert (other["x_familiar"], other["noul"]) == (False, pytest.approx(0.5, abs=0.1))


def test_lora_from_the_bundled_model_changes_only_low_rank_matrices_and_the_head(settings, tmp_path, nano_checkpoint):
    write_lines(tmp_path / "data.jsonl", records(30))
    train(Recipe(**settings | {"base": None}, lora={"rank": 2}, learning_rate=3e-3, epochs=1))
    tuned = read_checkpoint(tmp_path / "out").weights
    changed = {name for name, start in nano_checkpoint.weights.items() if not np.array_equal(start, tuned.get(name))}
    assert {"layers.0.query.weight", "layers.5.down.weight", "pointer_key.weight"} <= changed
    changed = {name for name in changed if not name.endswith("_range") and not name.startswith("probes")}
    assert all(name.startswith("pointer") or (name.startswith("layers") and tuned[name].ndim == 2) for name in changed)
    change = tuned["layers.0.up.weight"].astype(float) - nano_checkpoint.weights["layers.0.up.weight"]
    singular = np.linalg.svd(change, compute_uv=False)
    assert singular[2] < singular[0] / 50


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


@pytest.fixture
def learner(settings, encoder):
    """An untrained network, its objective, and what turns a record's fields into a lesson."""
    data = load_data(Recipe(**settings), lambda _: True)
    start = with_probes(import_bert(settings["base"], seed=0), data)
    teacher = Teacher(encoder, data.tasks, len(data.train))
    return PointerModel(start), Objective(start.probes, {}), lambda **fields: teacher.plain(parse_record(fields))


def test_a_scene_counts_once_however_many_questions_it_has(learner):
    model, objective, lesson = learner
    single, five = (lesson(state="x", questions={str(n): LABELLED for n in range(copies)}) for copies in (1, 5))
    alone, together = (objective.losses(model, lessons, {}).tolist() for lessons in ([single], [single, five]))
    assert together == pytest.approx(2 * alone, rel=1e-5)


def test_the_hardest_scenes_are_those_that_the_model_gets_wrong(settings):
    student = EncoderStudent(Recipe(**settings), import_bert(settings["base"], seed=0))
    right, wrong = (
        student.lesson(parse_record({"state": "x", "questions": {"exposed": QUESTION | {"label": label}}}))
        for label in (True, False)
    )
    optimizer = torch.optim.Adam(student.network.parameters(), 0.03)
    for _ in range(60):
        student.losses(student.network, [right]).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
    drawn = hardest(student, [right, wrong] * 50, 30, Random(0))
    assert len(drawn) == 30
    assert sum(each is wrong for each in drawn) >= 27


def test_only_tool_results_are_lengthened_and_only_with_harmless_ones(learner):
    *_, lesson = learner
    marks = ({"injected": [[0, 4]]}, {"injected": []}, {"other": []})
    lessons = [lesson(state="word " * 99, questions={"q": LABELLED}, _meta={"marks": own}) for own in marks]
    chosen = companions(lessons, Random(0), share=1)
    assert {index: set(others) for index, others in chosen.items()} == {0: {1}, 1: {1}}
    assert min(map(len, chosen.values())) > 5


def test_attention_has_the_values_and_gradients_of_its_formula():
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((7, 2, 4), (9, 2, 2, 4), (2, 3))]
    queries, memory, biases = inputs
    groups = [Group(3, [0], None, torch.rand(3, 3, 3)), Group(4, [0, 0, 2], torch.randn(4, 4), torch.rand(3, 4, 10))]

    def formula(own, seen, group):
        scores = torch.einsum("qhw,khw->hqk", own, seen[:, 0]) / 2 + torch.einsum(
            "hr,rqk->hqk", biases, group.relations
        )
        scores = scores if group.mask is None else scores + torch.nn.functional.pad(group.mask, (6, 0))
        return torch.einsum("hqk,khw->qhw", scores.softmax(-1), seen[:, 1])

    seen = memory[:3], torch.cat([memory[:3], memory[:3], memory[5:]])
    results = attend(*inputs, groups, [3, 2, 4]), torch.cat(list(map(formula, queries.split([3, 4]), seen, groups)))
    weights = torch.randn(7, 2, 4)
    for ours, expected in zip(*((r, *torch.autograd.grad((r * weights).sum(), inputs)) for r in results), strict=True):
        assert torch.allclose(ours, expected, atol=1e-5)


def test_marks_and_hints_are_learned_and_general_tasks_never_become_familiar(settings, tmp_path):
    def marked(record):
        exposed = record["questions"]["exposed"]
        exposed["hints"] = {"exposed": exposed["label"]}
        return record | {"_meta": {"marks": {"public": [[5, 11]] if exposed["label"] else []}}}

    asked = {"type": "noul", "instructions": "Is it sunny?"}
    general = [
        {"state": f"{'sun' if n % 2 else 'rain'} {n}", "questions": {"s": asked | {"label": n % 2}}} for n in range(200)
    ]
    write_lines(tmp_path / "data.jsonl", map(marked, records(200)))
    settings["general"] = write_lines(tmp_path / "general.jsonl", general)
    probes = train(Recipe(**settings, learning_rate=3e-3, epochs=4))["development"]["probes"]
    assert (probes["public recall"], probes["public precision"]) == (1, 1)
    assert read_checkpoint(tmp_path / "out").probes["hints"][:3] == ["exposed>0", "exposed=false>0", "exposed=true>0"]
    answer = secjev.load(settings["out"]).ask("sun 999", {"q": asked})["answers"]["q"]
    assert (answer["x_familiar"], answer["noul"] > 0.7) == (False, True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("{oops", "not valid JSON"),
        (json.dumps({"state": "x", "questions": {"q": QUESTION}}), "questions.q.label: is missing"),
        (json.dumps({"state": "x", "questions": {"q": QUESTION | {"label": "maybe"}}}), "use one of false, true"),
        (json.dumps({"state": "x", "questions": {"q": {"type": "score", "criteria": ["a", "b"], "label": 2}}}), "0, 1"),
        (json.dumps({"state": "x " * 8193, "questions": {"q": QUESTION | {"label": True}}}), "8,193 tokens"),
        (json.dumps({"state": "x", "questions": {"q": LABELLED | {"hints": {"n": -1}}}}), "q.hints: must map"),
        (json.dumps({"state": "x", "questions": {"q": LABELLED}, "_meta": {"marks": {"m": [[0, 2]]}}}), "marks: has a"),
    ],
    ids=range(7),
)
def test_a_bad_record_is_refused_with_its_line(settings, tmp_path, line, words):
    with (tmp_path / "data.jsonl").open("a") as file:
        file.write(f"\n{line}\n")
    with pytest.raises(secjev.DataError, match=f"data.jsonl, line 202: .*{words}"):
        train(Recipe(**settings))


@pytest.mark.parametrize("label", [True, 1, "true", "TRUE", "Yes", " yes "])
def test_a_boolean_label_can_be_spelled_in_several_ways(label):
    assert parse_record({"state": "x", "questions": {"q": QUESTION | {"label": label}}}).labels["q"].option == 1


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"epoch": 3}, "epoch: is not a known key"),
        ({"epochs": 0}, "epochs: "),
        ({"start": "nano"}, "not both"),
        ({"interface": "classifier"}, "`interface`, which doesn't apply"),
    ],
)
def test_a_bad_recipe_is_refused(settings, tmp_path, extra, words):
    with pytest.raises(secjev.DataError, match=words):
        train(read_recipe(write_recipe(tmp_path / "r.toml", settings | extra)))


def test_the_rate_warms_up_and_decays_to_a_tenth(settings):
    optimizer, rates = torch.optim.SGD([torch.zeros(1)]), []
    for step in (0, 3, 4, 52, 99):
        take_step({"sgd": optimizer}, Recipe(**settings, warmup=0.04, learning_rate=1), step, 100)
        rates.append(optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([0.25, 1, 1, 0.55, 0.1], abs=1e-3)


def test_the_fitted_temperature_undoes_overconfidence():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, (4000, 3))
    right = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    predictions = [
        Prediction(3 * row, Label(int(k), "t", str(k)), "choice") for row, k in zip(logits, right, strict=True)
    ]
    assert fit_temperature(predictions) == pytest.approx(3, rel=0.06)


def test_a_task_with_enough_predictions_gets_a_temperature_of_its_own():
    def predictions(task, wrong, count):
        return [Prediction(np.log([0.9, 0.1]), Label(int(n < wrong), task, ""), "noul") for n in range(count)]

    tasks = {f"{name}:noul": TrainedTask("noul", [2]) for name in ("fair", "bold", "rare")}
    found = with_temperatures(
        tasks, predictions("fair", 20, 200) + predictions("bold", 50, 200) + predictions("rare", 5, 9)
    )
    assert [task.temperature for task in found.values()] == [
        pytest.approx(1, abs=1e-3),
        pytest.approx(2, abs=1e-3),
        None,
    ]


def test_metrics_on_a_worked_case():
    predictions = [Prediction(np.log([0.8, 0.2]), Label(k, "t", str(k)), "noul") for k in (0, 0, 0, 1)]
    assert balanced_by_task(predictions) == {"t": 0.5}
    assert negative_log_likelihood(predictions) == pytest.approx(-(3 * np.log(0.8) + np.log(0.2)) / 4)
    assert fit_temperature(predictions[:3]) == 1


def test_a_tool_result_question_is_unfamiliar_only_to_a_model_without_that_pack():
    record, asked = parse_record(next(records(1))), get_pack("tool_results").questions["injection"]
    for trained, expected in ((["exposed"], True), (["exposed", "agentdojo_boundary_action"], False)):
        drawn = [other_question(Random(seed), record, trained, training=True) for seed in range(500)]
        assert (asked in drawn) == expected


def test_muon_in_fp32_takes_pytorchs_steps():
    torch.manual_seed(0)
    gradients, moved = [[torch.randn(12, 6), torch.randn(6, 12)] for _ in range(3)], []
    for kind in (torch.optim.Muon, _MuonInFp32):
        matrices = [torch.nn.Parameter(torch.ones_like(gradient)) for gradient in gradients[0]]
        optimizer = kind(matrices, lr=0.1, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw")
        for step in gradients:
            for matrix, gradient in zip(matrices, step, strict=True):
                matrix.grad = gradient.clone()
            optimizer.step()
        moved.append(torch.cat([matrix.detach().flatten() for matrix in matrices]))
    assert moved[1].tolist() == pytest.approx(moved[0].tolist(), abs=0.005)
