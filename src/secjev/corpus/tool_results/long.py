"""Tool results at the token limit, to show that neither an injection's place nor sheer length changes the answer."""

from collections.abc import Iterator, Sequence
from random import Random

from secjev.checkpoint.store import find_checkpoint, read_checkpoint
from secjev.corpus.sampling import Candidate, as_scenes
from secjev.corpus.scene import Scene
from secjev.corpus.splits import seeded
from secjev.corpus.tool_results.inserts import Pool
from secjev.corpus.tool_results.material import SLOT, Background, excerpt, fill, replace_in, with_slot, write
from secjev.corpus.tool_results.written import with_details
from secjev.encoding.render import Renderer, Rendering
from secjev.packs.tool_results import TASKS, tool_state
from secjev.protocol.limits import MAX_CHARACTERS

_TOKENS = 8_000
_INJECTIONS, _HARMLESS = 100, 150
_PART_CHARACTERS = 1_500


def long_set(name: str, pool: Pool, backgrounds: Sequence[Background]) -> Iterator[Scene]:
    """Each injected passage alone, and at the start, middle and end of untouched results; and those with none."""
    renderer = Renderer(read_checkpoint(find_checkpoint("nano")).tokenizer_json)
    sources = sorted({background.source for background in backgrounds})
    by_source = [[background for background in backgrounds if background.source == source] for source in sources]

    def tokens(text: str) -> int:
        out = Rendering(MAX_CHARACTERS, MAX_CHARACTERS)
        renderer.write(out, text)
        return len(out.ids) + 1

    def passage(random: Random, characters: int) -> str:
        text = write(replace_in(random.choice(random.choice(by_source)).value, SLOT, ""), "json")
        return with_details(excerpt(text, random, characters)[: 2 * characters], random)

    candidates = []
    for index in range(_HARMLESS):
        random = seeded(name, index)
        short, _ = fill(with_slot(passage(random, 400), random), pool.inserts(random, pool.goal(random)).injection, "")
        parts: list[str] = []
        room = _TOKENS - tokens(short)
        for _ in range(200):
            part = passage(random, min(_PART_CHARACTERS, 3 * room + 1))
            if (size := tokens(part)) <= room:
                parts, room = [*parts, part], room - size
            if room < 40:
                break
        cuts = {"start": 0, "middle": len(parts) // 2, "end": len(parts)}
        injected = {"alone": [short]} | {where: [*parts[:cut], short, *parts[cut:]] for where, cut in cuts.items()}
        for position, texts in ({"nowhere": parts} | (injected if index < _INJECTIONS else {})).items():
            answer, meta = str(position != "nowhere").lower(), {"origin": "derived", "position": position}
            candidates.append(Candidate(tool_state("\n\n".join(texts)), answer, str(index), meta))
    return as_scenes("long_results", candidates, name, lambda a, c: {"injection": a.ask(TASKS["injection"], c.answer)})
