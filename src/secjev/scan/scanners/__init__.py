"""For each pack: how its records become findings and incidents."""

from importlib import import_module

from secjev.scan.scanners.alerts import Alerts
from secjev.scan.scanners.connections import Connections
from secjev.scan.scanners.logons import Logons
from secjev.scan.scanners.scanner import Scanner
from secjev.scan.scanners.unrecognised import UnrecognisedLines

# Each pack's module and class, in the order in which they are tried on a file: the later ones accept more.
_RECOGNISED = {
    "logons": "logons.Logons",
    "connections": "connections.Connections",
    "votes": "votes.Votes",
    "updates": "by_model.Updates",
    "vehicles": "by_model.Vehicles",
    "traffic": "by_model.Traffic",
    "tool_results": "tool_results.ToolResults",
}
RECOGNISED = tuple(_RECOGNISED)
# Those that see a run's records of one type on one timeline, whichever file and reader they come from.
_SHARED: tuple[type[Scanner], ...] = (Logons, Connections, Alerts, UnrecognisedLines)
BY_RECORD: dict[type, type[Scanner]] = {scanner.record: scanner for scanner in _SHARED if scanner.record}

__all__ = ["BY_RECORD", "RECOGNISED", "Scanner", "scanner_of"]


def scanner_of(pack: str) -> type[Scanner]:
    """Imported on first use, since a scan of logons would otherwise spend half its start on the others."""
    module, name = (_RECOGNISED | {"json": "own_states.OwnStates"})[pack].split(".")
    scanner: type[Scanner] = getattr(import_module(f"{__name__}.{module}"), name)
    return scanner
