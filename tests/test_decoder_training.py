import json
import os
import sys

import pytest
import torch
from decoders import REQUEST, make_base, probabilities
from gradients import gradients
from safetensors.torch import load_file
from support import NOUL, QUESTION, ROOT, records, write_lines, write_recipe

import secjev
from secjev.training.recipe import Recipe, read_recipe
from secjev.training.trainer import run_of, train


@pytest.fixture
def settings(tmp_path):
    data = write_lines(tmp_path / "data.jsonl", records(120))
    return {
        "data": str(data),
        "out": str(tmp_path / "out"),
        "precision": "fp32",
        "learning_rate": 5e-3,
        "evaluations": 1,
    }


@pytest.mark.parametrize(
    ("kind", "interface"), [("hybrid", "pointer"), ("llama", "answer_key"), ("qwen3", "classifier")]
)
def test_each_interface_learns_a_question_and_makes_it_familiar(settings, decoder_checkpoint, kind, interface):
    base = decoder_checkpoint(kind).parent / "base"
    assert train(Recipe(**settings, base=str(base), interface=interface))["development"]["balanced"] == 1
    model = secjev.load(settings["out"], precision="fp32")
    public, private = (
        model.ask({"port": port, "host": "h77"}, {"q": QUESTION, "other": NOUL})["answers"]
        for port in ("public", "private")
    )
    assert public["q"]["noul"] > 0.8 > 0.2 > private["q"]["noul"]
    assert (public["q"]["x_familiar"], public["other"]["x_familiar"]) == (True, False)


def test_lora_leaves_the_base_alone_and_reaches_every_projection(settings, decoder_checkpoint, tmp_path):
    base = decoder_checkpoint("hybrid").parent / "base"
    run = run_of(Recipe(**settings, base=str(base), epochs=1))
    frozen = {
        name: p.clone() for name, p in run._network.named_parameters() if "lora_" not in name and "head" not in name
    }
    run.finish()
    assert all(torch.equal(run._network.get_parameter(name), before) for name, before in frozen.items())
    moved = [
        name for name, t in load_file(tmp_path / "out/adapter_model.safetensors").items() if "_B" in name and t.any()
    ]
    leaves = "q k v o gate up down out".split(), "qkv z a b".split()  # noqa: SIM905
    wanted = {f"{name}_proj" for name in leaves[0]} | {f"in_proj_{name}" for name in leaves[1]}
    assert {name.split(".")[-3] for name in moved} == wanted
    assert len(moved) == 2 * 8 + 7
    with pytest.raises(secjev.CheckpointError, match="wrong base: its weights are not those"):
        secjev.load(tmp_path / "out", base=make_base(tmp_path / "twin", "hybrid", seed=1))


def test_training_starts_from_a_checkpoints_answers_and_checkpointing_changes_no_gradient(
    settings, decoder_checkpoint, tmp_path
):
    start = decoder_checkpoint("hybrid")
    write_lines(tmp_path / "data.jsonl", records(12))
    settings |= {"start": str(start), "epochs": 1, "learning_rate": 1e-12}
    (plain, _), (recomputed, run) = (
        gradients(write_recipe(tmp_path / "r.toml", settings | {"gradient_checkpointing": on})) for on in (False, True)
    )
    assert torch.allclose(plain, recomputed, atol=1e-6)
    run.finish()
    before, after = (secjev.load(folder, precision="fp32", temperature=1) for folder in (start, tmp_path / "out"))
    assert probabilities(after, REQUEST) == pytest.approx(probabilities(before, REQUEST), abs=1e-5)


def test_peft_loads_the_export(settings, decoder_checkpoint, tmp_path):
    from test_decoder import by_transformers

    (tmp_path / "base").symlink_to(decoder_checkpoint("hybrid").parent / "base")
    train(Recipe(**settings, base=str(tmp_path / "base"), epochs=1))
    ours = probabilities(secjev.load(tmp_path / "out", precision="fp32"), REQUEST)
    assert ours == pytest.approx(by_transformers(tmp_path / "out", REQUEST), abs=1e-4)


def test_kevs_own_code_loads_the_export(settings, kev_tiny, monkeypatch):
    if not os.environ.get("SECJEV_KEV_CODE"):
        pytest.skip("needs Kev's code: set SECJEV_KEV_CODE to the folder that holds its package")
    monkeypatch.setattr(sys, "path", [os.environ["SECJEV_KEV_CODE"], *sys.path])
    from kev import api, checkpoint, model

    train(Recipe(**settings, start=str(kev_tiny / "checkpoint"), epochs=1))
    tokenizer, theirs = checkpoint.load(settings["out"], "cpu")
    requests = [json.loads(line)["request"] for line in (kev_tiny / "expected.jsonl").read_text().splitlines()]
    encoded = (
        model.admit(theirs, tokenizer, api.to_record(api.SystemOneRequest(**request))[0]) for request in requests
    )
    wanted = torch.cat([own for each in encoded for own in theirs.probs(each)]).tolist()
    assert probabilities(secjev.load(settings["out"], precision="fp32"), *requests) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"optimizer": "muon"}, "`optimizer`"),
        ({"lora": {"rank": 8}}, "rank 4"),
        ({"interface": "classifier"}, "pointer"),
    ],
)
def test_a_recipe_that_doesnt_fit_its_start_is_refused(settings, decoder_checkpoint, extra, words):
    with pytest.raises(secjev.DataError, match=words):
        train(Recipe(**settings | extra, start=str(decoder_checkpoint("llama"))))


def test_every_recipe_is_valid_and_starts_from_an_earlier_ones_result():
    made = set()
    for recipe in map(read_recipe, sorted((ROOT / "recipes").rglob("*.toml"))):
        assert not (recipe.start or "").startswith("runs/") or recipe.start in made
        made.add(recipe.out.as_posix())
    assert {"runs/nano", *(f"runs/secjev-{size}" for size in ("0.8b", "2b", "4b", "9b"))} <= made
