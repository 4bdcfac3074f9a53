"""A made-up company's logons, with an intruder who moves from host to host. Training and search both import this."""

from random import Random
from typing import Any, NamedTuple

CANDIDATES = 5  # as many in the search as in training
HOPS = 4
INSTRUCTIONS = "Which of these logons is the intruder's next hop?"  # the one wording, for both

HOSTS = 40


class Logon(NamedTuple):
    minute: int
    source: int
    destination: int
    admin: bool
    protocol: str
    seen_before: int  # how often this account has taken this way


class Intrusion(NamedTuple):
    logons: list[Logon]  # the intruder's among everyone's, in order of time
    path: list[Logon]


def intrusion(seed: str) -> Intrusion:
    """An intruder prefers admin accounts, NTLM and new ways, but ordinary users take each of those at times too."""
    random = Random(seed)

    def logon(minute: int, source: int, odd: float) -> Logon:
        destination = random.choice([host for host in range(HOSTS) if host != source])
        admin, ntlm, new = (random.random() < odd for _ in range(3))
        return Logon(
            minute, source, destination, admin, "NTLM" if ntlm else "Kerberos", 0 if new else random.randint(1, 90)
        )

    path = [logon(0, 0, 0.8)]
    for _ in range(HOPS):
        path.append(logon(path[-1].minute + 1 + int(random.expovariate(1 / 9)), path[-1].destination, 0.8))
    ordinary = [logon(random.randrange(240), host, 0.15) for host in range(HOSTS) for _ in range(30)]
    return Intrusion(sorted(ordinary + path), path)


def candidates(logons: list[Logon], arrival: Logon) -> list[Logon]:
    """The pre-filter: the first logons from a host after the intruder got there."""
    return [each for each in logons if each.source == arrival.destination and each.minute > arrival.minute][:CANDIDATES]


def request(arrival: Logon, options: list[Logon]) -> dict[str, Any]:
    """An option's name is its number. The model reads it too, so it learns that earlier is likelier."""
    criteria = {
        str(number): (
            f"{each.minute - arrival.minute} minutes later, {'admin' if each.admin else 'user'} account, "
            f"{each.protocol}, {f'seen {each.seen_before} times' if each.seen_before else 'never seen'}"
        )
        for number, each in enumerate(options)
    }
    question = {"type": "choice", "instructions": INSTRUCTIONS, "criteria": criteria}
    return {
        "state": {"intruder_on": f"host{arrival.destination}", "minute": arrival.minute},
        "questions": {"next_hop": question},
    }
