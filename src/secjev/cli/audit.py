"""`secjev audit` and `secjev allow`."""

from collections import Counter
from typing import Annotated, Any

import typer

from secjev.cli.check import ConfigOption
from secjev.cli.options import JsonOption, print_json, wants_json
from secjev.protocol.errors import DataError
from secjev.terminal import plain, say


def audit(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """Show what the guard's audit log holds and isn't yet allowed, the most frequent first."""
    from secjev.integrations.audit import read_log
    from secjev.integrations.config import ConfigFile

    settings = (file := ConfigFile(config)).current()
    if not settings.audit_log:
        raise DataError(
            f'there is no audit log: put a line such as `audit_log = "audit.jsonl"` at the top of {file.path}'
        )
    counts, latest = Counter[str](), dict[str, dict[str, Any]]()
    for entry in read_log(settings.audit_log):
        if entry["fingerprint"] not in settings.tuning.allowed:
            counts[key := entry["fingerprint"] or f"{entry['tool']} {entry['reason']}"] += 1
            latest[key] = entry
    for key, count in counts.most_common():
        if wants_json(as_json):
            print_json(latest[key] | {"count": count})
        else:
            typer.echo(_lines(latest[key], count))
    if not counts:
        say(f"There is nothing to review in {settings.audit_log}")


def _lines(entry: dict[str, Any], count: int) -> str:
    facts = (entry["action"], entry["verdict"], entry["signal"], entry["probability"], f"last at {entry['time']}")
    lines = [
        f"{count} x {entry['tool']}: {', '.join(str(fact) for fact in facts if fact)}",
        entry["passage"] or f"({entry['reason']})",
        entry["fingerprint"] and f"If it is harmless: secjev allow {entry['fingerprint']}",
    ]
    return "\n  ".join(plain(" ".join(line.split())) for line in lines if line)


def allow(
    fingerprints: Annotated[list[str], typer.Argument(metavar="FINGERPRINT...", help="From `audit` or `check`.")],
    config: ConfigOption = None,
) -> None:
    """Allow a flagged passage for good, by adding it to the guard's configuration."""
    from secjev.integrations.audit import read_log
    from secjev.integrations.config import ConfigFile

    file = ConfigFile(config)
    log = file.current().audit_log if file.path.exists() else None
    notes = {
        entry["fingerprint"]: f"{entry['tool']}: {entry['passage'] or entry['reason']}"
        for entry in (read_log(log) if log else ())
        if entry["fingerprint"] in fingerprints
    }
    for fingerprint in fingerprints:
        added = file.allow(fingerprint, notes.get(fingerprint, ""))
        typer.echo(plain(f"{fingerprint} is {'now' if added else 'already'} allowed in {file.path}"))
