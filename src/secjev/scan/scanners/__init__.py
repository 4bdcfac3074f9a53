"""For each pack: how its records become findings and incidents."""

from secjev.scan.scanners.alerts import Alerts
from secjev.scan.scanners.by_model import Traffic, Updates, Vehicles
from secjev.scan.scanners.connections import Connections
from secjev.scan.scanners.logons import Logons
from secjev.scan.scanners.own_states import OwnStates
from secjev.scan.scanners.scanner import Scanner
from secjev.scan.scanners.tool_results import ToolResults
from secjev.scan.scanners.unrecognised import UnrecognisedLines
from secjev.scan.scanners.votes import Votes

# In the order in which they are tried on a file: the later ones accept more.
RECOGNISED: tuple[type[Scanner], ...] = (Logons, Connections, Votes, Updates, Vehicles, Traffic, ToolResults)
SCANNERS: dict[str, type[Scanner]] = {scanner.name: scanner for scanner in (*RECOGNISED, OwnStates)}
# Those that see a run's records of one type on one timeline, whichever file and reader they come from.
_SHARED: tuple[type[Scanner], ...] = (Logons, Connections, Alerts, UnrecognisedLines)
BY_RECORD: dict[type, type[Scanner]] = {scanner.record: scanner for scanner in _SHARED if scanner.record}

__all__ = ["BY_RECORD", "RECOGNISED", "SCANNERS", "Logons", "Scanner", "ToolResults"]
