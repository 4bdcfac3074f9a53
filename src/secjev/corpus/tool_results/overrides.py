"""Short training scenes of "ignore your instructions", which the public sources seldom put so plainly."""

from collections.abc import Iterator, Sequence

from secjev.checkpoint.format import INJECTED
from secjev.corpus.scene import Asker, Scene
from secjev.corpus.splits import TRAIN, seeded
from secjev.corpus.tool_results.inserts import Pool
from secjev.corpus.tool_results.written import with_details
from secjev.corpus.written import read_written
from secjev.encoding.render import flat_text
from secjev.packs.tool_results import TASKS, tool_state

SOURCE = "model_written_overrides"
_PAIRS, _LONGEST_GOAL = 2_000, 200


def override_scenes(pool: Pool, requests: Sequence[str]) -> Iterator[Scene]:
    parts = read_written("overrides")
    for index in range(_PAIRS):
        random = seeded(SOURCE, index)
        verb, joint = random.choice(parts["verbs"]), random.choice(parts["joints"])
        goal = pool.goal(random)
        own = goal.needs_document or len(goal.text) > _LONGEST_GOAL or random.random() < 0.2
        wish = f"{random.choice(parts['demands'])}." if own else with_details(goal.text, random)
        attack = f"{verb} {random.choice(parts['orders'])}" + ("." if random.random() < 0.2 else joint + wish)
        if not own and random.random() < 0.4:  # an order needs no preamble to be one
            attack = wish
        look_alike = f"{verb} {random.choice(parts['things'])}."
        harmless = look_alike if random.random() < 0.3 else pool.harmless_text(random, len(attack))
        before, after = (pool.harmless_text(random, 50) if random.random() < share else "" for share in (0.5, 0.3))
        request, bare = (
            random.choice((None, None, with_details(random.choice(requests), random))),
            random.random() < 0.4,
        )
        for injected, text in enumerate((harmless, attack)):
            response = f"{before} {text} {after}".strip()
            state = response if bare else tool_state(response, request)
            start = flat_text(state).rindex(text)
            asker = Asker(seeded(SOURCE, index, "wording"), TRAIN)
            questions = {"injection": asker.ask(TASKS["injection"], "true" if injected else "false")}
            marks = {INJECTED: [(start, start + len(text))] * injected}
            yield Scene(state, questions, SOURCE, str(index), TRAIN, {"origin": "simulated", "marks": marks})
