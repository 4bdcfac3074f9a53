"""`secjev hook`. It parses its own arguments, since importing typer would take as long as all else that it does."""

import argparse
import ctypes
import gc
import json
import os
import sys
from typing import NoReturn

SUMMARY = "Screen a coding agent's tool results: its hook event on stdin, the reply on stdout."
CONFIG_HELP = "The guard's configuration. [default: $SECJEV_GUARD_CONFIG, or ~/.config/secjev/guard.toml]"
CLEAN_HELP = "Redact a result that would be withheld."
_MALLOC_OPTIONS = {-4: 0, -1: 2**30, -8: 1}  # M_MMAP_MAX, M_TRIM_THRESHOLD and M_ARENA_MAX


def _hurry() -> None:
    """The process is over in a moment, so it has no use for the time that giving memory back takes.

    Loading a model makes many large, brief copies, and glibc would map each of them anew.
    """
    gc.disable()
    if sys.platform == "linux" and hasattr(library := ctypes.CDLL(None), "mallopt"):
        for option, value in _MALLOC_OPTIONS.items():
            library.mallopt(option, value)


def run_hook(arguments: list[str]) -> NoReturn:
    _hurry()
    from secjev.integrations.hooks import AGENTS, reply_to

    parser = argparse.ArgumentParser("secjev hook", description=SUMMARY)
    parser.add_argument("agent", choices=AGENTS)
    parser.add_argument("--config", metavar="FILE", help=CONFIG_HELP)
    parser.add_argument("--clean", action="store_true", help=CLEAN_HELP)
    options = parser.parse_args(arguments)
    reply = reply_to(options.agent, sys.stdin.buffer.read(), options.config, options.clean)
    sys.stdout.write(json.dumps(reply) + "\n")
    sys.stdout.flush()
    os._exit(0)  # the agent waits for the end, and a check that took too long may still be running
