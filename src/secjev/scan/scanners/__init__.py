"""For each pack: how its records become findings."""

from secjev.scan.scanners.connections import Connections
from secjev.scan.scanners.logons import Logons
from secjev.scan.scanners.others import States, Traffic, Updates, Vehicles, Votes
from secjev.scan.scanners.scanner import Scanner
from secjev.scan.scanners.tool_results import ToolResults

# In the order in which they are tried on a file: the later ones accept more.
RECOGNISED: tuple[type[Scanner], ...] = (Logons, Connections, Votes, Updates, Vehicles, Traffic, ToolResults)
SCANNERS: dict[str, type[Scanner]] = {scanner.name: scanner for scanner in RECOGNISED} | {States.name: States}

__all__ = ["RECOGNISED", "SCANNERS", "Logons", "Scanner", "ToolResults"]
