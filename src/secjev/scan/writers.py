"""Findings and incidents for machines: JSON Lines, CSV and OCSF."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from json.encoder import encode_basestring_ascii as _quoted
from time import time as now
from typing import Any, TextIO

from secjev import __version__
from secjev.packs.reading.addresses import packed
from secjev.scan.finding import Finding, is_date, shown_time
from secjev.scan.incident import SEVERITIES, Incident
from secjev.terminal import plain

Writer = Callable[[Iterable[Any]], None]

_COLUMNS = ("file", "line", "pack", "verdict", "decided_by", "subject", "time", "evidence", "answers")
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_METADATA = {"version": "1.3.0", "product": {"name": "secjev", "vendor_name": "secjev", "version": __version__}}
_compact = json.JSONEncoder(separators=(",", ":")).encode
_BY_RULE = frozenset(
    ["password_guessing", "spray", "port_scan", "unanswered_calls", "beacon", "ids_alert", "unrecognised",
     "conflicting_vote"]
)  # fmt: skip


def writer(kind: str, file: TextIO, incidents: bool) -> Writer:
    """OCSF is for incidents only."""
    if kind == "ocsf":
        told = set[str]()
        return lambda found: file.writelines(json.dumps(_ocsf(incident, told)) + "\n" for incident in found)
    if kind == "jsonl":
        return lambda found: file.writelines(_incident_lines(found) if incidents else ["".join(_finding_lines(found))])
    table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    table.writerow(Incident.__match_args__ if incidents else _COLUMNS)
    return lambda found: table.writerows(map(_incident_row if incidents else _finding_row, found))


def _incident_lines(incidents: Iterable[Incident]) -> Iterator[str]:
    return (_compact(incident.as_dict()) + "\n" for incident in incidents)


def _finding_lines(findings: Iterable[Finding]) -> Iterator[str]:
    """`as_dict` in JSON. A rule's findings share a few answers, and each is encoded once."""
    middles: dict[tuple[str, str, str, int], tuple[str, object]] = {}
    for line, time, subject, evidence, verdict, answers, file, pack, _, decided_by, _ in findings:
        if (key := (pack, verdict, decided_by, id(answers))) not in middles:
            shared = {"pack": pack, "verdict": verdict, "decided_by": decided_by, "answers": answers}
            middles[key] = _compact(shared)[1:-1], answers  # kept, so that no other object gets its id
        yield (
            f'{{"file":{_quoted(file)},"line":{line},{middles[key][0]},"subject":{_quoted(subject)},'
            f'"time":{"null" if time is None else repr(time)},"evidence":{_quoted(evidence)}}}\n'
        )


def _finding_row(finding: Finding) -> list[Any]:
    fields = finding.as_dict() | {"time": shown_time(finding.time), "answers": json.dumps(finding.answers)}
    return [_cell(fields[column]) for column in _COLUMNS]


def _incident_row(incident: Incident) -> list[Any]:
    times = {"first": shown_time(incident.first), "last": shown_time(incident.last)}
    evidence = tuple(f"{file}:{line}: {text}" for file, line, text in incident.evidence)
    return list(map(_cell, (vars(incident) | times | {"evidence": evidence}).values()))


def _cell(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula."""
    if type(value) is int:
        return value
    cell = "; ".join(value) if type(value) is tuple else str(value).lower() if type(value) is bool else value
    cell = plain(cell).replace("\n", "\\n")
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _endpoint(name: str) -> dict[str, str]:
    return {"ip": name} if packed(name) else {"name": name}


def _ocsf(incident: Incident, told: set[str]) -> dict[str, Any]:
    """A Detection Finding. One that was `told` before is an update."""
    activity_id, activity = (2, "Update") if incident.id in told else (1, "Create")
    told.add(incident.id)
    first, last = (
        round(1000 * moment) if moment and is_date(moment) else None for moment in (incident.first, incident.last)
    )
    analytic = (
        {"type_id": 1, "type": "Rule"} if incident.kind in _BY_RULE else {"type_id": 4, "type": "Learning (ML/DL)"}
    )
    return {
        "category_uid": 2,
        "category_name": "Findings",
        "class_uid": 2004,
        "class_name": "Detection Finding",
        "activity_id": activity_id,
        "activity_name": activity,
        "type_uid": 200400 + activity_id,
        "type_name": f"Detection Finding: {activity}",
        "severity_id": 2 + SEVERITIES.index(incident.severity),
        "severity": incident.severity.title(),
        "status_id": 1,
        "status": "New",
        "time": last or round(1000 * now()),
        **({"start_time": first, "end_time": last} if first and last else {}),
        "count": incident.count,
        "message": incident.summary,
        "metadata": _METADATA,
        "finding_info": {
            "uid": incident.id,
            "title": f"{incident.kind.replace('_', ' ').capitalize()}: {incident.summary}",
            "desc": "; ".join(each.text for each in incident.evidence),
            "types": [incident.kind],
            "data_sources": list(dict.fromkeys(each.file for each in incident.evidence)),
            "analytic": {"name": f"secjev {incident.pack}", **analytic},
        },
        "evidences": [{"src_endpoint": _endpoint(source)} for source in incident.sources],
        "resources": [
            *({"type": "host", "name": name} for name in incident.targets),
            *({"type": "account", "name": name} for name in incident.accounts),
        ],
        "unmapped": incident.as_dict(),
    }
