"""Trace intruders by beam search, with a served model choosing each hop, and with the pre-filter alone.

python examples/next_hop/search.py [URL]
"""

import math
import sys
from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Any

from network import HOPS, Logon, candidates, intrusion, request

from secjev.client import Client

BEAM, INTRUSIONS = 3, 100

Ask = Callable[[Any, Mapping[str, Any]], dict[str, Any]]


def earliest_first(state: Any, questions: Mapping[str, Any]) -> dict[str, Any]:
    """The pre-filter's own ranking as an answer: the baseline, and the fallback."""
    odds = {name: 0.5**rank for rank, name in enumerate(questions["next_hop"]["criteria"])}
    probabilities = {name: own / sum(odds.values()) for name, own in odds.items()}
    return {"answers": {"next_hop": {"type": "choice", "choice": "0", "probabilities": probabilities}}}


def search(ask: Ask, logons: list[Logon], entry: Logon) -> list[Logon]:
    beam = [(0.0, [entry])]
    for _ in range(HOPS):
        grown = []
        for score, path in beam:
            if options := candidates(logons, path[-1]):
                answer = ask(*request(path[-1], options).values())["answers"]["next_hop"]
                if answer.get("x_familiar") is False:
                    sys.exit("This model wasn't trained on the question: serve next-hop-model")
                for name, probability in answer["probabilities"].items():
                    grown.append((score + math.log(probability + 1e-6), [*path, options[int(name)]]))
        beam = sorted(grown, reverse=True)[:BEAM] or beam
    return beam[0][1]


def report(name: str, ask: Ask) -> None:
    cases = [intrusion(f"held out {number}") for number in range(INTRUSIONS)]
    found = [(search(ask, logons, path[0]), path) for logons, path in cases]
    hops = fmean(hop in ours for ours, path in found for hop in path[1:])
    sys.stdout.write(f"{name}: {hops:.0%} of hops, {fmean(ours == path for ours, path in found):.0%} of whole paths\n")


report("pre-filter alone", earliest_first)
with Client(*sys.argv[1:2], fallback=earliest_first, retries=0) as client:
    report("with the model", client.ask)
    sys.stdout.write(f"fallbacks: {client.fallback_count} {dict(client.fallback_reasons)}\n")
