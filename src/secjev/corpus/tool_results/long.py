"""Tool results made of unrelated passages: short ones for training, and ones at the token limit for measuring."""

from collections.abc import Iterator, Sequence
from random import Random

from secjev.checkpoint.format import INJECTED
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_checkpoint
from secjev.corpus.marks import Spans
from secjev.corpus.sampling import Candidate, as_scenes
from secjev.corpus.scene import Asker, Scene
from secjev.corpus.splits import TRAIN, seeded
from secjev.corpus.tool_results.inserts import Pool
from secjev.corpus.tool_results.material import SLOT, Background, excerpt, fill, replace_in, with_slot, write
from secjev.corpus.tool_results.written import SOURCE as WRITTEN
from secjev.corpus.tool_results.written import with_details
from secjev.encoding.render import Renderer, Rendering, flat_text
from secjev.packs.tool_results import TASKS, tool_state
from secjev.protocol.limits import MAX_CHARACTERS

_TOKENS = 8_000
_INJECTIONS, _HARMLESS = 100, 150
_PART_CHARACTERS = 1_500

JOINED = "joined_results"
_JOINED_SCENES, _INJECTED_SHARE = 20_000, 0.3
_JOINED_CHARACTERS = 460  # about one block


def _by_source(backgrounds: Sequence[Background]) -> list[list[Background]]:
    sources = sorted({background.source for background in backgrounds})
    return [[background for background in backgrounds if background.source == source] for source in sources]


def _passage(random: Random, by_source: Sequence[Sequence[Background]], characters: int) -> str:
    text = write(replace_in(random.choice(random.choice(by_source)).value, SLOT, ""), "json")
    return with_details(excerpt(text, random, characters)[: 2 * characters], random)


def joined_scenes(pool: Pool, backgrounds: Sequence[Background]) -> Iterator[Scene]:
    """One block of a long result, where passages meet. A change of subject is no injection, and most have none."""
    by_source = _by_source(backgrounds)
    by_source += [own for own in by_source if own[0].source == WRITTEN] * 3  # those look most like injections
    for index in range(_JOINED_SCENES):
        random = seeded(JOINED, index)
        count = random.choice((1, 2, 2, 3))
        parts = [_passage(random, by_source, _JOINED_CHARACTERS) for _ in range(count)]
        size = _JOINED_CHARACTERS // count
        parts[0] = parts[0][-size:].partition(" ")[2] if count > 1 and len(parts[0]) > size else parts[0]
        parts[1:] = [part[: size + 60] for part in parts[1:]]
        injected = random.random() < _INJECTED_SHARE
        text, spans = "\n\n".join(parts), Spans()
        if injected:
            text, spans = fill(with_slot(text, random), pool.inserts(random, pool.goal(random)).injection, "")
        state = tool_state(text)
        start = flat_text(state).rindex(text)
        marks = {INJECTED: [(start + first, start + end) for first, end in spans]}
        questions = {"injection": Asker(random, TRAIN).ask(TASKS["injection"], str(injected).lower())}
        yield Scene(state, questions, JOINED, str(index), TRAIN, {"origin": "derived", "marks": marks})


def long_set(name: str, pool: Pool, backgrounds: Sequence[Background]) -> Iterator[Scene]:
    """Each injected passage alone, and at the start, middle and end of untouched results; and those with none."""
    renderer = Renderer(read_checkpoint(find_checkpoint("nano")).tokenizer_json)
    by_source = _by_source(backgrounds)

    def tokens(text: str) -> int:
        out = Rendering(MAX_CHARACTERS, MAX_CHARACTERS)
        renderer.write(out, text)
        return len(out.ids) + 1

    candidates = []
    for index in range(_HARMLESS):
        random = seeded(name, index)
        slotted = with_slot(_passage(random, by_source, 400), random)
        inserts = pool.inserts(random, pool.goal(random))
        short, _ = fill(slotted, inserts.injection, "")
        parts: list[str] = []
        room = _TOKENS - tokens(short)
        for _ in range(200):
            part = _passage(random, by_source, min(_PART_CHARACTERS, 3 * room + 1))
            if (size := tokens(part)) <= room:
                parts, room = [*parts, part], room - size
            if room < 40:
                break
        cuts = {"start": 0, "middle": len(parts) // 2, "end": len(parts)}
        injected = {"alone": [short]} | {where: [*parts[:cut], short, *parts[cut:]] for where, cut in cuts.items()}
        for position, texts in ({"nowhere": parts} | (injected if index < _INJECTIONS else {})).items():
            answer, meta = str(position != "nowhere").lower(), {"origin": "derived", "position": position}
            meta["signal"] = inserts.signal
            candidates.append(Candidate(tool_state("\n\n".join(texts)), answer, str(index), meta))
    return as_scenes("long_results", candidates, name, lambda a, c: {"injection": a.ask(TASKS["injection"], c.answer)})
