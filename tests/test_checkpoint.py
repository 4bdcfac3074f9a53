import json
from dataclasses import replace

import numpy as np
import pytest
from support import NOUL

import secjev
from secjev.checkpoint.bert import import_bert
from secjev.checkpoint.store import read_checkpoint, write_checkpoint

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


def test_a_later_format_is_named(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(secjev.CheckpointError, match="version 2"):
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
