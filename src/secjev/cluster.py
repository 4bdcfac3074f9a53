"""Work on a Ray cluster, through Ray Data."""

import logging
import os
import pickle
import socket
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from secjev.extras import needs_extra
from secjev.protocol.errors import SecjevError

_CONNECT_SECONDS = 10
_BLOCK_BYTES = 2**18
_WORKER_BYTES = 2**28


def on_cluster(
    address: str,
    items: Sequence[Any],
    expand: Callable[[Any], Iterable[Any]],
    make_worker: Callable[[], Callable[[Any], Any]],
) -> Iterator[Any]:
    """`worker(part)` for each part of each expanded item, in order. An item is expanded whole, by one task.

    Both must give the same every time: when a process or a node dies, Ray runs its tasks again.
    """
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with needs_extra("ray"):
        import ray.data

    try:
        if address != "auto":  # Ray would try a dead address for minutes, and start a cluster for `local`
            place = urlsplit(address if "//" in address else f"//{address}")
            if not (place.hostname and place.port):
                raise ValueError("give HOST:PORT, or `auto`")
            socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise SecjevError(f"can't reach a Ray cluster at {address}: {error}") from None
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    context.target_max_block_size = _BLOCK_BYTES
    maker = pickle.dumps(make_worker)
    try:
        rows = ray.data.from_items([{"item": pickle.dumps(item)} for item in items], override_num_blocks=len(items))
        parts = rows.map_batches(_expanded, fn_args=[expand], batch_size=None).repartition(target_num_rows_per_block=2)
        # Unlike resources keep Ray from fusing the steps, which would leave one log to one CPU.
        done = parts.map_batches(_worked, fn_args=[maker], batch_size=None, num_cpus=1, memory=_WORKER_BYTES)
        with redirect_stdout(sys.stderr):  # Ray reports a dead worker on stdout, where findings go
            for block in done.iter_batches(batch_size=None):
                for result in map(pickle.loads, block["item"]):
                    if isinstance(result, SecjevError):
                        raise result
                    yield result
    except ray.exceptions.RayError as error:
        raise SecjevError(f"the Ray job failed: {str(error).strip().splitlines()[-1]}") from None
    finally:
        ray.shutdown()


def portable(options: Mapping[str, Any]) -> dict[str, Any]:
    """`load`'s arguments for a task: it has one CPU, and another working directory."""
    paths = {key: Path(options[key]) for key in ("model", "base", "escalate_to") if options.get(key)}
    return {**options, "threads": 1} | {key: str(path.absolute()) for key, path in paths.items() if path.exists()}


def _expanded(block: dict[str, Any], expand: Callable[[Any], Iterable[Any]]) -> Iterator[dict[str, Any]]:
    for item in block["item"]:
        for part in expand(pickle.loads(item)):
            yield {"item": [pickle.dumps(part)]}


def _worked(block: dict[str, Any], maker: bytes) -> dict[str, Any]:
    results = []
    for part in block["item"]:
        try:
            results.append(_worker(maker)(pickle.loads(part)))
        except SecjevError as error:
            results.append(error)
    return {"item": list(map(pickle.dumps, results))}


@lru_cache(maxsize=1)
def _worker(maker: bytes) -> Callable[[Any], Any]:
    """A process loads its model once."""
    worker: Callable[[Any], Any] = pickle.loads(maker)()
    return worker
