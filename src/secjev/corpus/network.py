"""Traffic windows from CICIoT2023, connections from ToN-IoT, and IoT-23 as a transfer set."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from secjev.corpus.data import matching
from secjev.corpus.sampling import Candidate, Questions, as_scenes, at_most, distinct, draw_scenes
from secjev.corpus.scene import Scene
from secjev.corpus.splits import assign_splits
from secjev.packs import connections, traffic
from secjev.packs.connections import Connection
from secjev.packs.pack import Task

CICIOT, TON_IOT, IOT23 = "ciciot2023", "ton_iot_network", "iot23"

_ROWS_PER_CAPTURE = 300
_ROWS_PER_HOST_PAIR = 700
_DOUBTFUL_PORT = 4975


def _asks(task: Task) -> Questions:
    return lambda asker, candidate: {"attack": asker.ask(task, candidate.answer)}


def _answer(is_attack: bool) -> str:
    return str(is_attack).lower()


def ciciot_scenes(data: Path) -> Iterator[Scene]:
    """The sample names no captures, so each row is a group of its own. Its 46-feature file is another release."""

    def candidates(path: Path) -> Iterator[Candidate]:
        for window in traffic.read_windows(path):
            kind = (window.label or path.name.partition(".")[0]).lower()
            meta = {"origin": "real", "attack_type": kind}
            yield Candidate(traffic.window_state(window), _answer(kind != "benign"), f"{path.name}:{window.line}", meta)

    folder = data / "ciciot2023"
    paths = [folder / "merged_sample.csv.gz", *matching(folder / "captures", "*.csv.gz")]
    rows = distinct(candidate for path in paths for candidate in candidates(path))
    benign = [row for row in rows if row.answer == "false"]
    attacks = at_most((r for r in rows if r.answer == "true"), _ROWS_PER_CAPTURE, lambda row: row.meta["attack_type"])
    split_of = assign_splits(row.group for row in benign) | assign_splits(row.group for row in attacks)
    wanted = {"false": len(benign), "true": len(attacks)}
    return draw_scenes(CICIOT, benign + attacks, split_of, wanted, _asks(traffic.TASKS["attack"]))


def ton_iot_scenes(data: Path) -> Iterator[Scene]:
    """Grouped by pair of hosts, in either direction."""
    rows = distinct(
        Candidate(
            connections.connection_state(row),
            _answer(row.label == "1"),
            " ".join(sorted((row.source, row.destination))),
            {"origin": "real"},
        )
        for row in connections.read_connections(data / "toniot" / "train_test_network.csv.gz")
    )
    rows = at_most(rows, _ROWS_PER_HOST_PAIR, lambda row: row.group)
    counts = Counter((row.group, row.answer) for row in rows)
    split_of: dict[str, str] = {}
    for hostile in (False, True):  # mostly benign and mostly hostile pairs are each spread over all splits
        split_of |= assign_splits(
            row.group for row in rows if (counts[row.group, "true"] > counts[row.group, "false"]) == hostile
        )
    return draw_scenes(TON_IOT, rows, split_of, {"false": 4_000, "true": 7_000}, _asks(connections.TASKS["attack"]))


def iot23_scenes(data: Path) -> Iterator[Scene]:
    """Every connection of every capture, repeats included, so that rates per capture are the real ones."""
    for path in matching(data / "iot23", "*.conn.log.labeled.gz"):
        capture = path.name.partition(".")[0]
        rows = list(connections.read_connections(path))
        hostile = {row.destination for row in rows if row.label == "malicious"}
        candidates = (
            Candidate(
                connections.connection_state(row),
                _answer(row.label == "malicious"),
                capture,
                {"origin": "real", "capture": capture, "line": row.line, "doubtful": _doubtful(capture, row, hostile)},
            )
            for row in rows
        )
        yield from as_scenes(IOT23, candidates, IOT23, _asks(connections.TASKS["attack"]))


def _doubtful(capture: str, row: Connection, hostile: set[str]) -> bool:
    """Rows labelled benign that behave like command-and-control traffic."""
    if row.label == "malicious":
        return False
    if capture.endswith("-42-1"):
        return row.port == _DOUBTFUL_PORT
    return capture.endswith("-34-1") and row.protocol == "tcp" and (row.state == "S0" or row.destination in hostile)
