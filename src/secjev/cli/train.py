"""`secjev train`."""

from pathlib import Path
from typing import Annotated

import typer

from secjev.cli.options import JsonOption, print_json, print_table, wants_json
from secjev.extras import needs_extra
from secjev.terminal import say


def train(recipe: Annotated[Path, typer.Argument(help="A TOML recipe.")], as_json: JsonOption = False) -> None:
    """Train a model. After an interruption, the same command resumes."""
    from secjev.training.recipe import InterpreterRecipe, LookoutRecipe, read_recipe

    settings = read_recipe(recipe)
    with needs_extra("torch"):
        from secjev.training import trainer
        from secjev.training.interpreter.student import train_interpreter
        from secjev.training.lookout.stages import train_lookout

        if isinstance(settings, InterpreterRecipe):
            summary = train_interpreter(settings)
        else:
            summary = train_lookout(settings) if isinstance(settings, LookoutRecipe) else trainer.train(settings)
    if summary is None:
        return
    if wants_json(as_json):
        print_json(summary)
    elif isinstance(settings, LookoutRecipe):
        shares = summary["calibration"].items()
        print_table(("On the calibration split", "Share"), ((name, f"{share:.1%}") for name, share in shares))
    else:
        tasks = summary["development"]["tasks"].items()
        print_table(("Task", "Balanced accuracy (development)"), ((task, f"{score:.1%}") for task, score in tasks))
    use = "" if isinstance(settings, InterpreterRecipe) else f" Use it with --model {summary['out']}"
    say(f"Saved {summary['out']}.{use}")
