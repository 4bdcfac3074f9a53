"""Messages and progress, on stderr."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS_BETWEEN_LOG_LINES = 30


def plain(text: str) -> str:
    """`text` with the characters that could steer a terminal spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(message: str) -> None:
    sys.stderr.write(plain(message) + "\n")
    sys.stderr.flush()


@contextmanager
def progress_bar(
    title: str, total: int | None, done: int = 0, shown: bool = True, transient: bool = False
) -> Iterator[Callable[..., None]]:
    """Yield a function to call, with a short note, after each unit of work. In a log, the bar becomes lines."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TextColumn

    live = shown and sys.stderr.isatty()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[note]}"))
    last_line = time.monotonic()
    with Progress(
        *columns, console=Console(stderr=True), disable=not live, transient=transient, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total, completed=done, note="")

        def advance(note: str, units: int = 1) -> None:
            nonlocal done, last_line
            done += units
            bar.update(task, completed=done, note=note)
            if shown and not live and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
                last_line = time.monotonic()
                say(f"{title}: {done} of {total or 'unknown'}, {note}")

        yield advance
