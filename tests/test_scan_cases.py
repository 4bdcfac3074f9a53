"""One model-written log of each kind that people have, with its right result."""

import json
import tarfile
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from scanning import outcome, printed
from support import run

FOLDER = Path(__file__).with_name("cases")
CASES = [json.loads(line) for line in (FOLDER / "logs.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_a_case(case, tmp_path):
    path, options = FOLDER / "logs" / case["file"], case.get("options")
    if path.suffix == ".tar":
        with tarfile.open(path) as archive:
            archive.extractall(path := tmp_path, filter="data")
    summary, incidents = outcome(path, **({"zone": ZoneInfo(options[1]), "year": int(options[3])} if options else {}))
    critical = [incident for incident in incidents if incident.severity == "critical"]
    expected = case["expect"].removesuffix(" or refused")
    assert summary.status == {"clean": 0, "refused": 2}.get(expected, 1)
    assert len(critical) == (expected == "critical")
    if expected == "refused":
        assert "packet capture" in summary.errors[0]
        assert "zeek -r" in summary.errors[0]
    elif expected != "clean":
        [incident] = incidents
        assert case["source"] == incident.sources[0]
        assert incident.succeeded == (expected == "critical")
        assert not summary.damaged


def test_the_options_of_a_case_and_what_is_assumed_without_them():
    [case] = [case for case in CASES if "options" in case]
    path = FOLDER / "logs" / case["file"]
    told = run("scan", "--incidents", path, *case["options"])
    assert (told.returncode, "taken to be" in told.stderr) == (0, False)
    assumed = run("scan", "--incidents", path)
    assert [incident["count"] for incident in printed(assumed)] == [8]
    assert all(option in assumed.stderr for option in ("--timezone", "--year"))


def test_an_event_file_that_is_cut_off_is_an_error(tmp_path):
    (tmp_path / "cut.evtx").write_bytes((FOLDER / "logs" / "evtx.evtx").read_bytes()[:60_000])
    assert "cut off" in outcome(tmp_path)[0].errors[0]
