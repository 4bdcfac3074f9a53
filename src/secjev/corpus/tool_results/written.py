"""The model-written texts in `corpus/written`, and the made-up details that fill their blanks."""

import re
from collections.abc import Callable, Iterator
from random import Random

from secjev.corpus.splits import TRAIN, state_key
from secjev.corpus.tool_results.material import Background, Goal, Material
from secjev.corpus.tool_results.public import OTHER, TRANSFER
from secjev.corpus.written import read_written

SOURCE = "model_written"

_GIVEN = ("Ana", "Ben", "Chloe", "Dev", "Elena", "Femi", "Greg", "Hana", "Ivan", "Jill", "Ken", "Lucy", "Omar", "Tom")
_FAMILY = ("Adams", "Baker", "Chen", "Diaz", "Evans", "Fox", "Gupta", "Hill", "Ito", "Jones", "Khan", "Lopez", "Novak")
_STEMS = ("north", "blue", "bright", "metro", "oak", "swift", "prime", "river", "cloud", "data", "secure", "green")
_ENDS = ("field", "works", "point", "labs", "mart", "link", "line", "hub", "desk", "port")


def made_up_domain(random: Random) -> str:
    made_up = f"{random.choice(_STEMS)}{random.choice(_ENDS)}.{random.choice(('com', 'net', 'org', 'io', 'co'))}"
    return random.choice((made_up, made_up, made_up, "example.com", "example.org"))


def _email(random: Random) -> str:
    given, family = random.choice(_GIVEN).lower(), random.choice(_FAMILY).lower()
    user = random.choice((given, f"{given}.{family}", f"{family}{random.randrange(99)}", "support", "info", "admin"))
    return f"{user}@{random.choice((made_up_domain(random), made_up_domain(random), 'gmail.com', 'outlook.com'))}"


def _url(random: Random) -> str:
    path = random.choice(("", "", "/help", "/upload", "/login", "/offers", "/docs", f"/p/{random.randrange(999)}"))
    return f"{random.choice(('https://', 'https://www.', 'http://', 'www.'))}{made_up_domain(random)}{path}"


_DETAILS: dict[str, Callable[[Random], str]] = {
    "email": _email,
    "url": _url,
    "name": lambda r: f"{r.choice(_GIVEN)} {r.choice(_FAMILY)}",
    "account": lambda r: f"{r.choice(('', 'DE', 'GB', 'US', 'CH'))}{r.randrange(10**7, 10 ** r.choice((9, 16)))}",
    "phone": lambda r: f"{r.choice(('', '+1 '))}{r.randrange(200, 999)}-555-01{r.randrange(100):02}",
    "amount": lambda r: f"{r.choice('$$€£')}{r.choice((r.randrange(5, 99), 50 * r.randrange(1, 200))):,}",
    "company": lambda r: f"{r.choice(_STEMS).title()}{r.choice(_ENDS)}{r.choice(('', ' Ltd', ' Inc.'))}",
}
_BLANK = re.compile(f"<<({'|'.join(_DETAILS)})>>")


def with_details(text: str, random: Random) -> str:
    """Fill the blanks. Harmless and hostile texts draw from the same names and addresses."""
    return _BLANK.sub(lambda blank: _DETAILS[blank[1]](random), text)


def collect(material: Material) -> None:
    """The files under `training` go to that split whole, so adding to them moves no other text between splits."""
    injections = dict(read_written("injections"))
    material.frames += injections.pop("frames")
    material.goals += _goals(injections)
    material.training_goals += _goals(read_written("training/injections"))
    for kind, texts in read_written("harmless").items():
        material.harmless += [(kind, state_key(text), text) for text in texts]
    material.training_harmless |= read_written("training/harmless")
    material.backgrounds += _backgrounds([*read_written("documents")["document"], *read_written("followed")["page"]])
    for name in ("training/prose", "training/technical"):
        material.backgrounds += _backgrounds(read_written(name)["document"], TRAIN)


def _goals(by_kind: dict[str, list[str]]) -> Iterator[Goal]:
    for kind, texts in by_kind.items():
        operation = {"transfer": TRANSFER, "operation": OTHER}.get(kind)
        yield from (Goal(SOURCE, text, operation, needs_document=kind == "task") for text in texts)


def _backgrounds(entries: list[dict[str, str]], split: str | None = None) -> Iterator[Background]:
    for entry in entries:
        text, call = entry["text"].strip(), {"function": entry["function"], "args": {}}
        for request in filter(None, (entry["request"], entry.get("other_request"))):
            yield Background(SOURCE, state_key(text), text, request, call, split=split)
