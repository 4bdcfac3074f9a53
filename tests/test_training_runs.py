"""Runs that are killed, or spread over processes, on an encoder and on a decoder."""

import json
import socket
import subprocess
import sys
import time

import pytest
import torch
from gradients import gradients
from safetensors.torch import load_file
from support import QUESTION, ROOT, SECJEV, records, run, write_lines, write_recipe

import secjev
from secjev.training.recipe import Recipe
from secjev.training.trainer import train


@pytest.fixture
def origins(tiny_base, decoder_checkpoint):
    return {
        "weights.safetensors": {"base": str(tiny_base), "optimizer": "muon"},
        "adapter_model.safetensors": {"start": str(decoder_checkpoint("hybrid")), "gradient_checkpointing": True},
    }


@pytest.mark.parametrize("weights", ["weights.safetensors", "adapter_model.safetensors"])
def test_a_killed_run_resumes_to_the_same_weights(origins, weights, tmp_path):
    settings = {"data": str(write_lines(tmp_path / "data.jsonl", records(100))), "out": str(tmp_path / "out")}
    settings |= {"precision": "fp32", "epochs": 4, "save_every_steps": 7, "learning_rate": 1e-3, **origins[weights]}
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
    assert json.loads(resumed.stdout)["steps"] == 40
    assert not (tmp_path / "out.resume.safetensors").exists()

    train(Recipe(**settings | {"out": tmp_path / "unbroken"}))
    first, second = (load_file(tmp_path / name / weights) for name in ("out", "unbroken"))
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_two_processes_give_the_gradients_of_one(origins, tmp_path):
    """Scenes differ in length and questions. One step has 7 of them, and the other just one."""
    scenes = list(records(10))
    for number, scene in enumerate(scenes):
        scene["state"]["log"] = "port 1 is open. " * (2 + 60 * (number % 4 == 0))
        scene["questions"] |= {f"q{n}": QUESTION | {"label": n % 2, "src": "exposed"} for n in range(number % 3)}
    common = {"data": str(write_lines(tmp_path / "data.jsonl", scenes)), "precision": "fp32", "epochs": 1}
    common |= {"scenes_per_step": 7, "out": str(tmp_path / "out")}
    encoder, decoder = origins.values()
    recipes = [
        write_recipe(tmp_path / "encoder.toml", common | encoder),
        write_recipe(tmp_path / "decoder.toml", common | decoder | {"lora": {"rank": 4, "alpha": 8, "dropout": 0}}),
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        subprocess.run([sys.executable, "-m", *launch, ROOT / "tests/gradients.py", *recipes], check=True, timeout=200)
    for recipe in recipes:
        alone, _ = gradients(recipe)
        assert len(alone) == 2
        for process in range(2):
            assert (torch.load(recipe.with_suffix(f".{process}.pt")) - alone).norm() < 1e-4 * alone.norm()
    assert secjev.load(tmp_path / "out", precision="fp32").name == "out"
