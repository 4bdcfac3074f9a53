"""Traffic windows, vehicle messages and federated updates: the pack's first question asks whether it is an attack."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter

from secjev.packs.traffic import Window, read_windows, window_state
from secjev.packs.updates import Update, UpdateHistory, read_updates
from secjev.packs.vehicles import Beacon, read_beacons, track_state, tracks
from secjev.protocol.errors import DataError
from secjev.scan.finding import ALERT, OK, REVIEW, Draft, Finding
from secjev.scan.scanners.scanner import RecordScanner

_SURE = 0.9


class _ByModel(RecordScanner):
    def concluded(self, finding: Finding) -> Finding:
        name, *others = self.questions
        attack = finding.answers[name]["noul"]
        kinds = [finding.answers[other]["choice"].replace("_", " ") for other in others if attack >= 0.5]
        return finding._replace(
            verdict=ALERT if attack >= _SURE else REVIEW if attack >= 0.5 else OK,
            evidence=", ".join([f"{name} with a probability of {attack:.2f}", *kinds, finding.evidence]),
        )


class Traffic(_ByModel):
    name, kind, read = "traffic", "attack_traffic", staticmethod(read_windows)

    def drafts(self, records: Iterable[Window]) -> Iterator[Draft]:
        for window in records:
            state = window_state(window)
            subject = "+".join(state["protocol_percent"]) or "other protocols"
            yield Draft(Finding(window.line, None, subject, f"{state['packets_per_second']} packets a second"), state)


class Vehicles(_ByModel):
    name, kind, read, is_timed = "vehicles", "false_messages", staticmethod(read_beacons), True

    def drafts(self, records: Iterable[Beacon]) -> Iterator[Draft]:
        for track in tracks(records):
            beacon, state = track[-1], track_state(track)
            if steps := state["messages"]:
                evidence = f"{steps[-1]['miss']} m from where its speed leads"
            else:
                evidence = "a first message, with nothing to compare it with"
            yield Draft(
                Finding(beacon.line, beacon.time, f"pseudonym {beacon.pseudonym}", evidence), state, bool(steps)
            )


class Updates(_ByModel):
    name, kind, read, is_timed = "updates", "poisoned_update", staticmethod(read_updates), True

    def time_of(self, record: Update) -> float:
        return record.round

    def drafts(self, records: Iterable[Update]) -> Iterator[Draft | Finding]:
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
                    yield Draft(Finding(line, None, f"client {client}", evidence), state)
                else:
                    yield Finding(line, None, f"client {client}", cause, REVIEW)
