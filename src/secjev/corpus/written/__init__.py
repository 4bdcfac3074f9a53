"""The model-written texts of the corpus."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def read_written(name: str) -> dict[str, Any]:
    """A file's content, shared among callers: don't change it."""
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))
