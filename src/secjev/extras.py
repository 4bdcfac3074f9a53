"""What needs an optional extra."""

from collections.abc import Iterator
from contextlib import contextmanager

from secjev.protocol.errors import SecjevError


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"this needs {error.name}: install the `{name}` extra, with `pip install '.[{name}]'` in a clone"
        raise SecjevError(message) from None
