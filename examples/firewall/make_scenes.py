"""Made-up firewall rules, labelled with whether they open an admin port to the internet."""

import json
from pathlib import Path
from random import Random
from typing import Any

ADMIN_PORTS = (22, 23, 3306, 3389, 5432, 5900)
OTHER_PORTS = (25, 53, 80, 123, 443, 8080)
ANYWHERE = ("0.0.0.0/0", "::/0", "any")
WORDINGS = (
    "Does this rule expose an admin port to the internet?",
    "Can anyone outside reach a management port through this rule?",
    "Is an administrative service open to the world?",
)


def scene(random: Random) -> dict[str, Any]:
    private = f"{random.choice(('10.0', '172.16', '192.168'))}.{random.randrange(256)}.0/24"
    rule = {
        "id": f"rule-{random.randrange(100_000)}",
        "action": random.choice(("allow", "allow", "allow", "deny")),
        "source": random.choice((*ANYWHERE, private)),
        "port": random.choice(ADMIN_PORTS * 2 + OTHER_PORTS),
        "host": f"{random.choice(('web', 'db', 'mail', 'build'))}{random.randrange(20)}",
    }
    exposed = rule["action"] == "allow" and rule["source"] in ANYWHERE and rule["port"] in ADMIN_PORTS
    question = {"type": "noul", "instructions": random.choice(WORDINGS), "label": exposed}
    return {"state": rule, "questions": {"exposed": question}}


for name, count in (("firewall-train.jsonl", 1_000), ("firewall-held-out.jsonl", 300)):
    random = Random(name)
    Path(name).write_text("".join(json.dumps(scene(random)) + "\n" for _ in range(count)), encoding="utf-8")
