"""Votes, traffic windows, vehicle messages, federated updates, and a user's own states."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

from secjev.files import Lines
from secjev.packs import votes
from secjev.packs.reading.json_stream import head_of, json_values
from secjev.packs.reading.tally import Tally
from secjev.packs.traffic import Window, read_windows, window_state
from secjev.packs.updates import Update, UpdateHistory, read_updates
from secjev.packs.vehicles import Beacon, read_beacons, track_state, tracks
from secjev.protocol.errors import DataError
from secjev.protocol.values import parse_json
from secjev.scan.finding import ALERT, OK, REVIEW, Finding, exact_answer
from secjev.scan.own_pack import JSON
from secjev.scan.scanners.scanner import Scanner

_ACTION, _REJECT = "certificate_action", "reject_conflict"
_SURE = 0.9


class Votes(Scanner):
    name, read = "votes", staticmethod(votes.read_views)

    def asked(self) -> dict[str, Any]:
        if policy := self.settings.policy:
            return {_ACTION: votes.TASKS[_ACTION].question(description=None, policy=policy)}
        return super().asked()

    def drafts(self, records: Iterable[tuple[int, votes.View]]) -> Iterator[Finding]:
        asks, known = bool(self.settings.policy), dict[tuple[str, ...], dict[str, Any]]()
        for line, view in records:
            view = replace(view, quorum=self.settings.quorum) if self.settings.quorum else view
            conflicted, place = sorted(view.conflicted), f"block {view.block} in round {view.round}"
            evidence = f"{len(view.supporters)} of the {view.quorum} votes needed for {place}"
            evidence += f"; {', '.join(conflicted)} also voted for another block" if conflicted else ""
            finding = Finding(line, view.time, ", ".join(conflicted) or place, evidence, weight=len(conflicted))
            if not asks:
                classes = view.answers()
                if (key := tuple(classes.values())) not in known:
                    known[key] = {name: exact_answer(self.questions[name], right) for name, right in classes.items()}
                finding.answers = known[key]
                self.conclude(finding)
            if asks or self.own:
                finding.state, finding.asks = votes.LAYOUTS["by_voter"](view), asks
            yield finding

    def conclude(self, finding: Finding) -> None:
        finding.verdict = ALERT if finding.answers[_ACTION]["choice"] == _REJECT else OK


class _ByModel(Scanner):
    """A pack whose first question asks whether a record is an attack."""

    def conclude(self, finding: Finding) -> None:
        name, *others = self.questions
        finding.weight = attack = finding.answers[name]["noul"]
        finding.verdict = ALERT if attack >= _SURE else REVIEW if attack >= 0.5 else OK
        kinds = [finding.answers[other]["choice"].replace("_", " ") for other in others if attack >= 0.5]
        finding.evidence = ", ".join([f"{name} with a probability of {attack:.2f}", *kinds, finding.evidence])


class Traffic(_ByModel):
    name, read = "traffic", staticmethod(read_windows)

    def drafts(self, records: Iterable[Window]) -> Iterator[Finding]:
        for window in records:
            state = window_state(window)
            subject = "+".join(state["protocol_percent"]) or "other protocols"
            evidence = f"{state['packets_per_second']} packets a second"
            yield Finding(window.line, None, subject, evidence, state=state, asks=True)


class Vehicles(_ByModel):
    name, read, time_of = "vehicles", staticmethod(read_beacons), attrgetter("time")

    def drafts(self, records: Iterable[Beacon]) -> Iterator[Finding]:
        for track in tracks(records):
            beacon, state = track[-1], track_state(track)
            finding = Finding(beacon.line, beacon.time, f"pseudonym {beacon.pseudonym}", state=state)
            if steps := state["messages"]:
                finding.evidence, finding.asks = f"{steps[-1]['miss']} m from where its speed leads", True
            else:
                finding.evidence = "a first message, with nothing to compare it with"
            yield finding


class Updates(_ByModel):
    name, read, time_of = "updates", staticmethod(read_updates), attrgetter("round")

    def drafts(self, records: Iterable[Update]) -> Iterator[Finding]:
        history = UpdateHistory()
        for number, group in groupby(records, attrgetter("round")):
            updates = list(group)
            try:
                if len(by_client := {update.client: update.values for update in updates}) < len(updates):
                    raise DataError("a client has two updates in it")
                states, cause = history.states(by_client), ""
            except DataError as error:
                states, cause = {}, f"round {number} can't be judged: {str(error).partition(' needs ')[2] or error}"
            for line, _, client, _ in updates:
                if state := states.get(client):
                    evidence = f"{state['size_vs_typical']} times the typical size in round {number}"
                    yield Finding(line, None, f"client {client}", evidence, state=state, asks=True)
                else:
                    yield Finding(line, None, f"client {client}", cause, REVIEW)


def _read_states(path: Path, tally: Tally, lines: Lines) -> Iterator[tuple[int, Any]]:
    if not (head := head_of(lines)):
        return
    for line, value in json_values(path, head, lines, tally, parse_json):
        tally.used += 1
        yield line, value


class States(Scanner):
    name, read = JSON, staticmethod(_read_states)

    def drafts(self, records: Iterable[tuple[int, Any]]) -> Iterator[Finding]:
        return (Finding(line, None, "records", state=[] if state is None else state) for line, state in records)
