"""What the interpreter learns from, and a tiny run."""

import re
from dataclasses import replace
from itertools import islice
from random import Random
from typing import get_args

import numpy as np
import pytest

from secjev.checkpoint.interpreter import KINDS, OTHER, REVERSED, SAME, heads_of
from secjev.checkpoint.sources import INTERPRETER
from secjev.checkpoint.store import read_interpreter, write_checkpoint
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, TRAIN
from secjev.corpus.wordings import draws
from secjev.corpus.wordings.tasks import THRESHOLDS, pack_tasks
from secjev.corpus.wordings.wording import filled
from secjev.corpus.wordings.written import CHALLENGE, decide, lines
from secjev.protocol.errors import CheckpointError
from secjev.runtime.wording.reader import WordingReader
from secjev.training.interpreter import sureness
from secjev.training.interpreter.student import train_interpreter
from secjev.training.recipe import InterpreterRecipe, WordingDraw


def test_a_headers_rules_decide_in_order():
    rules = ["A&!B=x", "B=y", "z"]
    assert [decide(rules, {"A": a, "B": b}) for a in (False, True) for b in (False, True)] == ["z", "y", "x", "y"]


def test_each_number_gets_the_role_of_its_blank():
    text, roles = filled("1. More than {failures-1} in {window}s on one host, or {n} in {minutes} min", Random(0))
    assert roles == [OTHER, "failures-1", "window", OTHER, OTHER, "minutes"]
    assert "{" not in text


@pytest.mark.parametrize("name", get_args(WordingDraw))
def test_a_draw_has_known_labels_no_open_blank_and_no_wording_of_a_test(name):
    heads, tested = heads_of(pack_tasks()), {line.text for line in lines(CHALLENGE)}
    wordings = list(islice(draws.drawn(name, Random(0)), 1_500))
    for wording in wordings:
        assert all(label in heads[head] for head, label in wording.labels.items()), wording
        assert not re.search(r"\{[\w-]+\}", filled(wording.text, Random(0))[0]), wording
        assert wording.text not in tested
    assert 0.05 < sum(set(wording.labels.values()) == {OTHER} for wording in wordings) / len(wordings) < 0.6


def test_each_negation_turns_a_composed_question():
    senses = {}
    for wording in islice(draws.drawn("composed_questions", Random(0)), 20_000):
        senses[wording.text] = wording.labels.get("ciciot_attack:noul")
    pairs = [(text, text.replace(" not ", " ")) for text in senses if " not " in text and "window" in text]
    found = {frozenset((senses[one], senses[other])) for one, other in pairs if other in senses}
    assert found - {frozenset({OTHER})} == {frozenset({SAME, REVERSED})}


def test_the_bundled_interpreter_describes_the_packs_as_they_are():
    bundled = read_interpreter(INTERPRETER)
    assert (bundled.tasks, bundled.thresholds) == (pack_tasks(), THRESHOLDS)


def recipe_with(tmp_path, **keys):
    """In fp32 like every run of the tests, since a process keeps the precision of its first."""
    return InterpreterRecipe(kind="interpreter", out=tmp_path / "out", precision="fp32", **keys)


def test_a_base_needs_nanos_word_vectors(tiny_base, tmp_path):
    recipe = recipe_with(tmp_path, base=str(tiny_base), draws={"questions": 1})
    with pytest.raises(CheckpointError, match="lacks nano's word vectors"):
        train_interpreter(recipe)


def test_a_run_goes_on_from_a_checkpoint_and_fits_its_thresholds(tmp_path, monkeypatch):
    bundled = read_interpreter(INTERPRETER)
    write_checkpoint(replace(bundled, architecture=replace(bundled.architecture, layers=1)), tmp_path / "start")
    few = {kind: own[::12] for kind, own in draws.listed(CALIBRATION).items()}
    monkeypatch.setattr(sureness, "listed", lambda _: few)
    counts = {"questions": 60, "options": 20, "composed_policies": 20}
    more = {"scenes_per_step": 20, "learning_rate": 1e-3, "held_out_scenes": 10, "evaluations": 5}
    recipe = recipe_with(tmp_path, start=str(tmp_path / "start"), draws=counts, **more)
    assert train_interpreter(recipe)["steps"] == 5
    trained = read_interpreter(tmp_path / "out")
    assert all(0.8 <= trained.sure[kind] <= 1 for kind in KINDS)
    assert (trained.weights["probes.signals.bias"] != bundled.weights["probes.signals.bias"]).any()
    assert WordingReader.of(trained, 1).read("Is it malicious?").chances.keys() > pack_tasks().keys()


def test_each_word_that_a_task_never_had_counts_against_it():
    bundled = read_interpreter(INTERPRETER)
    rows = sum(map(len, heads_of(bundled.tasks).values()))
    reader = WordingReader(bundled, lambda ids: np.zeros((len(ids), rows), np.float32))
    texts = ("Is it hostile?", "Is it hostile, zebra?", "Is it hostile, purple zebra?")
    known, one, two = (reader.read(text).chances["ciciot_attack:noul"][SAME] for text in texts)
    assert known == pytest.approx(1 / 3)
    assert known > one > two


def test_every_split_has_every_kind_of_text():
    assert all(len(draws.listed(split)[kind]) > 50 for split in (TRAIN, CALIBRATION, DEVELOPMENT) for kind in KINDS)
