"""Options with the class of each: singly written ones, the packs' own, and names joined to descriptions."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from random import Random

from secjev.checkpoint.interpreter import OPTION, OTHER, option_head
from secjev.corpus.scene import ARBITRARY_NAMES
from secjev.corpus.splits import TRAIN
from secjev.corpus.wordings.policies import SYNONYMS
from secjev.corpus.wordings.tasks import key_of, pack_tasks
from secjev.corpus.wordings.wording import Wording, split_of_index
from secjev.corpus.wordings.written import WORDINGS, lines, split_of, written_questions
from secjev.corpus.written import read_written
from secjev.encoding.wording import option_text, plain
from secjev.packs import NAMES, get_pack

_EMPTY_NAMES = [*(name for names in ARBITRARY_NAMES for name in names), *"abcdefghij", "option_a", "class_b", "type_c"]
_SPECIFIC_WORDS = 4  # a shorter text, such as "allow", may fit a class of another question too
_FEW_CLASSES = 3  # among more, two classes are too alike for one's name to contradict the other's description


def _meaning(text: str, key: str, name: str) -> Wording:
    """Yes and no read alike in every pack, so only choices and scores rule each other's options out."""
    picks = [other for other, task in pack_tasks().items() if task.type != "noul"]
    is_specific = key in picks and name != OTHER and len(text.split()) >= _SPECIFIC_WORDS
    labels = dict.fromkeys(map(option_head, picks if is_specific else ()), OTHER)
    return Wording(OPTION, text, labels | {option_head(key): name})


@cache
def _of_the_packs() -> list[tuple[str, str, str, str]]:
    """Each option's split, text, task and class."""
    found = [
        (split, text, key_of(get_pack(pack).tasks[question]), name)
        for text, split, pack, question, kind, name in written_questions(WORDINGS)
        if kind == "option"
    ]
    for task in (task for pack in NAMES for task in get_pack(pack).tasks.values()):
        for name, texts in task.classes.items():
            found += [(split_of_index(index), text, key_of(task), name) for index, text in enumerate(texts)]
            if task.type == "choice":
                found += [(TRAIN, text, key_of(task), name) for text in (name, *SYNONYMS.get(name, ()))]
    return found


def listed_options() -> Iterator[tuple[str, Wording]]:
    """Each with its split."""
    yield from ((split, _meaning(text, key, name)) for split, text, key, name in _of_the_packs())
    yes_no = [option_head(key) for key, task in pack_tasks().items() if task.type == "noul"]
    for text, header, split in lines(WORDINGS):
        if header[:2] == ("any", "option"):
            yield split, Wording(OPTION, text, dict.fromkeys(yes_no, header[2]))
    known, nothing = (
        {plain(text) for _, text, *_ in _of_the_packs()},
        dict.fromkeys(map(option_head, pack_tasks()), OTHER),
    )
    for kinds in read_written("other_questions").values():
        for text in (text for entry in kinds["choice"] + kinds["score"] for text in entry[1:]):
            if plain(text) not in known:
                yield split_of(text), Wording(OPTION, text, nothing)


def composed_option(random: Random) -> Wording:
    """A description under a name that agrees with it, says nothing, or contradicts it."""
    key = random.choice([key for key, task in pack_tasks().items() for _ in task.classes if task.type == "choice"])
    classes, draw = list(pack_tasks()[key].classes), random.random()
    meant, other = random.sample(classes, 2)
    name, description = random.choice(_parts()[key, meant, True]), random.choice(_parts()[key, meant, False])
    if draw < 0.25:
        name = random.choice(_EMPTY_NAMES)
    elif draw < 0.31:
        meant, description = OTHER, random.choice(_parts()[key, OTHER, False])
    elif draw < 0.37 and len(classes) <= _FEW_CLASSES:
        meant, name = OTHER, other
    elif draw < 0.6:
        name = meant
    return _meaning(option_text(name, description), key, meant)


@cache
def _parts() -> dict[tuple[str, str, bool], list[str]]:
    """By task and class: the names, and the descriptions."""
    parts = defaultdict(list)
    for split, text, key, name in _of_the_packs():
        if split == TRAIN and ":" not in text:
            parts[key, name, " " not in text].append(text)
    return parts
