"""Generated questions on dates, and on records that may lack the evidence for an answer."""

from collections.abc import Iterator
from datetime import date, timedelta
from random import Random
from typing import Any

from secjev.corpus.scene import Scene, labelled, yes_no
from secjev.corpus.splits import assign_splits, seeded

_SCENES = 2_500
_DATE_STYLES = ("{d:%Y-%m-%d}", "{d.day} {month} {d.year}", "{month} {d.day}, {d.year}")
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_EVENTS = (("ordered", "delivered"), ("invoiced", "paid"), ("opened", "resolved"), ("bought", "returned"))
_GAPS = ((7, "a week or less"), (30, "over a week, up to 30 days"), (365, "over 30 days, up to a year"))
_FIELDS = {
    "colour": ("red", "blue", "green", "black", "white"),
    "status": ("open", "closed", "paused", "cancelled"),
    "city": ("Lisbon", "Oslo", "Nairobi", "Lima", "Osaka", "Perth"),
    "plan": ("free", "basic", "premium", "enterprise"),
    "payment": ("card", "cash", "transfer", "voucher"),
    "priority": ("low", "medium", "high", "urgent"),
    "department": ("sales", "legal", "support", "finance", "research"),
}

_Made = tuple[Any, dict[str, dict[str, Any]]]


def _dates(random: Random) -> _Made:
    first, second = random.choice(_EVENTS)
    start = date(2015, 1, 1) + timedelta(random.randrange(5_000))
    gap = random.choice((-1, 1, 1)) * random.randint(1, random.choice((7, 30, 120, 900)))
    style = random.choice(_DATE_STYLES)
    days = {first: start, second: start + timedelta(gap)}
    state = {
        event: style.format(d=days[event], month=_MONTHS[days[event].month - 1])
        for event in random.sample(list(days), 2)
    }
    one, other = random.sample(list(days), 2)
    levels = [*(text for _, text in _GAPS), "over a year"]
    apart = {"type": "score", "instructions": "How far apart are the two dates?", "criteria": levels}
    return state, {
        "order": yes_no(f"Was it {one} before it was {other}?", days[one] < days[other], "dates_order"),
        "gap": labelled(apart, sum(abs(gap) > most for most, _ in _GAPS), "dates_gap"),
    }


def _missing_evidence(random: Random) -> _Made:
    record: dict[str, Any] = {field: random.choice(_FIELDS[field]) for field in random.sample(list(_FIELDS), 4)}
    asked = random.choice(list(record))
    value = record[asked] if random.random() < 0.5 else random.choice([v for v in _FIELDS[asked] if v != record[asked]])
    answer = "yes" if value == record[asked] else "no"
    if (draw := random.random()) < 1 / 3:
        answer, record[asked] = "cannot_tell", None
        if draw < 0.2:
            del record[asked]
    prose = " ".join(f"The {field} is {known or 'not recorded'}." for field, known in record.items())
    criteria = {"yes": None, "no": None, "cannot_tell": "the record does not say"}
    question = {"type": "choice", "instructions": f"Is the {asked} {value}?", "criteria": criteria}
    return random.choice((record, prose)), {"check": labelled(question, answer, "missing_evidence")}


def generated_scenes() -> Iterator[Scene]:
    for make in (_dates, _missing_evidence):
        source = make.__name__.lstrip("_")
        for group, split in assign_splits(map(str, range(_SCENES))).items():
            yield Scene(*make(seeded(source, group)), source, group, split, {"origin": "simulated"})
