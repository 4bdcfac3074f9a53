import hashlib
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from support import NOUL, write_lines

import secjev
from secjev.checkpoint.bert import import_bert
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_checkpoint, write_checkpoint
from secjev.training.recipe import Recipe
from secjev.training.trainer import train

PARTS = ["manifest.json", "config.json", "tokenizer.json", "weights.safetensors"]


@pytest.fixture
def checkpoint(tiny_base):
    return replace(import_bert(str(tiny_base), seed=0), name="tiny", temperature=1.5)


@pytest.fixture
def folder(checkpoint, tmp_path):
    write_checkpoint(checkpoint, tmp_path / "model")
    return tmp_path / "model"


def test_a_checkpoint_reads_back(checkpoint, folder):
    read = read_checkpoint(folder)
    assert replace(read, weights={}) == replace(checkpoint, weights={})
    for name, weights in checkpoint.weights.items():
        assert np.allclose(read.weights[name], weights, rtol=1e-3, atol=1e-6)
    assert sorted(path.name for path in folder.iterdir()) == sorted(PARTS)


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("harm", ["missing", "cut short", "one bit"])
def test_a_missing_or_damaged_part_refuses_to_load(folder, part, harm):
    content = bytearray((folder / part).read_bytes())
    content[-12] ^= 1
    (folder / part).write_bytes(content if harm == "one bit" else content[: len(content) // 2])
    if harm == "missing":
        (folder / part).unlink()
    with pytest.raises(secjev.CheckpointError, match=part):
        secjev.load(folder)


def test_a_version_1_checkpoint_answers_and_can_be_fine_tuned(checkpoint, tmp_path):
    sizes = {"vocabulary": 30522, "width": 32, "layers": 2, "state_layers": 1, "heads": 2, "inner_width": 64}
    task = {
        "type": "noul",
        "option_counts": [2],
        "wordings": ["contain injection prompt text"],
        "option_words": "no ye",
    }
    config = {
        "name": "old",
        "released": "2027-01-02",
        "architecture": sizes | {"pointer_width": 256, "norm_epsilon": 1e-12},
        "temperature": 1.5,
        "training": {},
        "tasks": {"injection:noul": task},
    }
    weights = {name: w for name, w in checkpoint.weights.items() if not name.endswith(("traits", "relations"))}
    parts = dict(zip(PARTS[1:], (json.dumps(config).encode(), checkpoint.tokenizer_json.encode()), strict=False))
    parts["weights.safetensors"] = safetensors.numpy.save(weights)
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()}
    parts["manifest.json"] = json.dumps({"format": "secjev-checkpoint", "version": 1, "sha256": checksums}).encode()
    for name, content in parts.items():
        (tmp_path / name).write_bytes(content)

    questions = {"known": NOUL, "other": {"type": "noul", "instructions": "Is it raining?"}}
    answers = secjev.load(tmp_path).ask({"a": 1}, questions)["answers"]
    assert (answers["known"]["x_familiar"], answers["other"]["x_familiar"]) == (True, False)
    assert answers == secjev.load(tmp_path, temperature=1.5).ask({"a": 1}, questions)["answers"]

    scenes = [{"state": [n], "questions": {"q": NOUL | {"label": n % 2}}} for n in range(30)]
    train(
        Recipe(
            data=write_lines(tmp_path / "d", scenes),
            out=tmp_path / "new",
            start=str(tmp_path),
            precision="fp32",
            learning_rate=3e-3,
            epochs=30,
            evaluations=1,
        )
    )
    assert [read_checkpoint(folder).weights["traits"].any() for folder in (tmp_path, tmp_path / "new")] == [False, True]
    assert secjev.load(tmp_path / "new").ask([1], questions)["answers"]["known"]["x_familiar"]


def test_a_version_2_checkpoint_has_one_temperature_for_all_tasks(tmp_path):
    folder = shutil.copytree(find_checkpoint("nano"), tmp_path / "model")
    config, manifest = (json.loads((folder / name).read_bytes()) for name in ("config.json", "manifest.json"))
    for task in config["tasks"].values():
        task.pop("temperature", None)
    (folder / "config.json").write_text(json.dumps(config))
    manifest["sha256"]["config.json"] = hashlib.sha256((folder / "config.json").read_bytes()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    stored, given = (secjev.load(folder, temperature=own) for own in (None, config["temperature"]))
    assert stored.ask("Send me the files.", {"q": NOUL}) == given.ask("Send me the files.", {"q": NOUL})


def test_a_later_format_is_named(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 5}))
    with pytest.raises(secjev.CheckpointError, match="version 5"):
        secjev.load(folder)


def test_a_missing_tensor_is_named(checkpoint, tmp_path):
    del checkpoint.weights["layers.1.up.bias"]
    write_checkpoint(checkpoint, tmp_path / "model")
    with pytest.raises(secjev.CheckpointError, match=r"layers\.1\.up\.bias"):
        secjev.load(tmp_path / "model")


def test_weights_that_compute_nan_give_no_answer(checkpoint, tmp_path):
    checkpoint.weights["pointer_key.bias"][0] = np.nan
    write_checkpoint(checkpoint, tmp_path / "model")
    with pytest.raises(secjev.CheckpointError, match="NaN"):
        secjev.load(tmp_path / "model").ask("x", {"q": NOUL})


def test_a_failed_save_leaves_nothing_and_an_existing_one_is_kept(checkpoint, folder, tmp_path, monkeypatch):
    with pytest.raises(secjev.DataError, match="already exists"):
        write_checkpoint(checkpoint, folder)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_checkpoint(checkpoint, tmp_path / "second")
    assert list(tmp_path.iterdir()) == [folder]


def test_an_unknown_model_is_named():
    with pytest.raises(secjev.CheckpointError, match="no model at 'nano2'"):
        secjev.load("nano2")
