"""Labelled hops of made-up intrusions, where the pre-filter kept the right one."""

import json
from itertools import pairwise
from pathlib import Path

from network import candidates, intrusion, request

with Path("next-hop-train.jsonl").open("w", encoding="utf-8") as file:
    for number in range(200):
        logons, path = intrusion(f"train {number}")
        for arrival, hop in pairwise(path):
            if hop in (options := candidates(logons, arrival)) and len(options) > 1:
                scene = request(arrival, options) | {"_meta": {"split_group_id": str(number)}}
                scene["questions"]["next_hop"]["label"] = str(options.index(hop))
                file.write(json.dumps(scene) + "\n")
