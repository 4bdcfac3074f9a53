"""Findings for machines: JSON Lines, CSV and OCSF."""

import csv
import hashlib
import json
import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, TextIO

from pydantic_core import to_json

from secjev import __version__
from secjev.scan.finding import ALERT, MODEL, OK, REVIEW, Finding, is_date, shown_time
from secjev.terminal import plain

Format = Literal["jsonl", "csv", "ocsf"]
Writer = Callable[[Sequence[Finding]], None]

_COLUMNS = ("file", "line", "pack", "verdict", "decided_by", "subject", "time", "evidence", "answers")
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_SEVERITIES = {OK: (1, "Informational"), REVIEW: (2, "Low"), ALERT: (4, "High")}
_METADATA = {"version": "1.3.0", "product": {"name": "secjev", "vendor_name": "secjev", "version": __version__}}


def writer(kind: Format, file: TextIO) -> Writer:
    if kind == "ocsf":
        return lambda findings: file.writelines(json.dumps(_ocsf(finding)) + "\n" for finding in findings)
    if kind == "jsonl":
        return lambda findings: file.writelines(map(_line, findings))
    table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    table.writerow(_COLUMNS)
    return lambda findings: table.writerows(map(_row, findings))


def _line(finding: Finding) -> str:
    try:
        return f"{to_json(finding.as_dict(), ensure_ascii=True).decode()}\n"
    except ValueError:  # a byte that is not UTF-8, which only the slower encoder can write
        return json.dumps(finding.as_dict()) + "\n"


def _row(finding: Finding) -> list[Any]:
    fields = finding.as_dict() | {"time": shown_time(finding.time), "answers": json.dumps(finding.answers)}
    return [_as_text(fields[column]) if column != "line" else finding.line for column in _COLUMNS]


def _as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula."""
    cell = plain(cell).replace("\n", "\\n")
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _ocsf(finding: Finding) -> dict[str, Any]:
    """A Detection Finding. Its id is the same in every scan of the same record, so that a store can tell repeats."""
    severity_id, severity = _SEVERITIES[finding.verdict]
    identity = ascii((finding.file, finding.line, finding.pack, finding.subject, finding.time, finding.evidence))
    analytic = (
        {"type_id": 4, "type": "Learning (ML/DL)"} if finding.decided_by == MODEL else {"type_id": 1, "type": "Rule"}
    )
    return {
        "category_uid": 2,
        "category_name": "Findings",
        "class_uid": 2004,
        "class_name": "Detection Finding",
        "activity_id": 1,
        "activity_name": "Create",
        "type_uid": 200401,
        "type_name": "Detection Finding: Create",
        "severity_id": severity_id,
        "severity": severity,
        "status_id": 1,
        "status": "New",
        "time": round(1000 * (finding.time if finding.time and is_date(finding.time) else time.time())),
        "message": finding.evidence,
        "metadata": _METADATA,
        "finding_info": {
            "uid": hashlib.sha256(identity.encode()).hexdigest()[:32],
            "title": f"{finding.pack}: {finding.verdict} for {finding.subject}",
            "desc": finding.evidence,
            "types": [finding.pack],
            "data_sources": [finding.file],
            "analytic": {"name": f"secjev {finding.pack}", **analytic},
        },
        "resources": [{"name": finding.subject}],
        "unmapped": finding.as_dict(),
    }
