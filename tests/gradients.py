"""Run by each of several processes: save every step's gradients of some recipes, with no update in between."""

import sys
from pathlib import Path

import torch

from secjev.training.recipe import read_recipe
from secjev.training.resume import Progress
from secjev.training.trainer import run_of


def gradients(recipe):
    run, found = run_of(read_recipe(recipe)), []
    for step in range(len(run._schedule)):
        run.backward(Progress(step))
        found.append(torch.cat([parameter.grad.flatten() for parameter in run._parameters]))
        run._network.zero_grad()
    return torch.stack(found), run


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        found, run = gradients(path)
        torch.save(found, path.with_suffix(f".{run._accelerator.process_index}.pt"))
    run.finish()
