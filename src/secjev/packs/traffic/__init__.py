"""Windows of IoT traffic, as CICIoT2023 measures them."""

from collections.abc import Sequence
from typing import Any

from secjev.packs.pack import Pack, figures, read_wordings
from secjev.packs.traffic.reader import FLAGS, PROTOCOLS, Window, read_windows
from secjev.protocol.errors import DataError

__all__ = ["PACK", "TASKS", "Window", "read_windows", "window_state"]

TASKS, _ = read_wordings(__name__)


def window_state(window: Window) -> dict[str, Any]:
    """The data set takes 100 packets for floods and 10 for the rest, so a window's size gives its label away.

    Counts and sums are therefore left out, and shares are rounded to tenths.
    """
    if window.release != 39:
        raise DataError(f"line {window.line}: the 46-feature release measures other things than the 39-feature one")
    header, time_to_live, rate, gap, *sizes = window.measures
    return {
        "packets_per_second": _rounded(rate),
        "gap_ms": _rounded(gap and 1000 * gap),
        "header_bytes": _rounded(header),
        "ttl": _rounded(time_to_live),
        "size": dict(zip(("min", "max", "mean", "spread"), map(_rounded, sizes), strict=True)),
        "flag_percent": _percentages(FLAGS, window.flags),
        "protocol_percent": _percentages(PROTOCOLS, window.protocols),
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else figures(value, 2)


def _percentages(names: Sequence[str], shares: Sequence[float | None]) -> dict[str, int]:
    tenths = (round(10 * (share or 0)) for share in shares)
    return {name: 10 * tenth for name, tenth in zip(names, tenths, strict=True) if tenth}


_EXAMPLE = Window(1, 39, (20, 64, 24_000, 4.2e-5, 60, 60, 60, 0), (0, 1, 0, 0, 0), (1, 0, 0, 0, 0, 0, 0, 0, 0, 0))

PACK = Pack(
    name="traffic",
    summary="Whether a window of IoT packets comes from an attack",
    tasks=TASKS,
    questions={"attack": TASKS["attack"].question(description=None)},
    states={"window": window_state(_EXAMPLE)},
    formats=("CICIoT2023 feature CSV",),
)
