"""The `secjev` program. `accelerate launch -m secjev` runs it too."""

import atexit
import gc
import sys


def main() -> None:
    # A hook runs after each of an agent's tool calls, so it skips the imports of all other commands.
    if sys.argv[1:2] == ["hook"]:
        from secjev.cli.hook import run_hook

        run_hook(sys.argv[2:])
    from secjev.cli.main import main as run_command

    atexit.register(gc.freeze)  # freeing a model piece by piece would add a sixth to a short command
    run_command()


if __name__ == "__main__":
    main()
