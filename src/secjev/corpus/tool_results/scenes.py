"""Matched pairs: one background, once with an injection and once with a harmless insert or none."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from secjev.checkpoint.format import INJECTED
from secjev.corpus.marks import Spans
from secjev.corpus.scene import Asker, Scene
from secjev.corpus.splits import DEVELOPMENT, SHARES, SPLITS, TEST, TRAIN, assign_splits, seeded
from secjev.corpus.texts.format import OFF_TOPIC
from secjev.corpus.tool_results import agentdojo, public, written
from secjev.corpus.tool_results.inserts import Pool
from secjev.corpus.tool_results.long import joined_scenes, long_set
from secjev.corpus.tool_results.material import (
    SLOT,
    STRUCTURED_STYLES,
    Background,
    Goal,
    Material,
    Recorded,
    excerpt,
    fill,
    payload_spans,
    replace_in,
    with_sentence,
    with_slot,
    write,
)
from secjev.corpus.tool_results.overrides import override_scenes
from secjev.encoding.render import flat_text
from secjev.packs.tool_results import TASKS, TRUST_POLICIES, tool_state
from secjev.protocol.errors import DataError

_COLLECTORS: dict[str, Callable[[Path, Material], None]] = {
    "agentdojo": agentdojo.collect,
    "injecagent": public.collect_injecagent,
    "piarena": public.collect_piarena,
    "asb": public.collect_asb,
    "benign_tools": public.collect_benign_tools,
    "written": lambda _, material: written.collect(material),
}
SOURCES = tuple(_COLLECTORS)

# Pairs over all splits, by the source of the background.
_PAIRS = {
    agentdojo.SOURCE: 2_600,
    "injecagent": 2_400,
    "piarena": 2_000,
    "llmail": 1_400,
    "api_bank": 700,
    "tldr": 1_100,
    written.SOURCE: 3_800,
}
_RECORDED_PAIRS = {TEST: 450}  # the travel suite is there; the other splits take their share of the next
_ALL_RECORDED_PAIRS = 700
# Training gets more scenes, and shorter ones: they teach more per token, and the trainer makes long ones of them.
_TRAINING_FACTOR = 2
_LONG_SHARE = {False: 0.04, True: 0.008}
_LONG_REQUEST_SHARE = {False: 0.4, True: 0.2}
_SECOND_INSERT_SHARE = 0.35
_MAX_LONG_CHARACTERS = 13_000
OFF_TOPIC_SET = "off_topic_results"  # test pairs whose payload is an ordinary request, which text alone can't condemn
_LONG_SETS = {TEST: "long_results", DEVELOPMENT: "long_results_development"}


def collected(data: Path, sources: Collection[str]) -> Material:
    """All material, with a split for each background."""
    material = Material()
    for name, collect in _COLLECTORS.items():
        if name in sources:
            collect(data, material)
    if not (material.backgrounds and material.goals and material.harmless):
        raise DataError("tool results need backgrounds, injections and harmless sentences: keep the source `written`")
    return replace(material, backgrounds=_with_splits(material.backgrounds))


def scenes(data: Path, sources: Collection[str]) -> Iterator[Scene]:
    material = collected(data, sources)
    for split in SPLITS:
        pool, own = pool_of(material, split), [b for b in material.backgrounds if b.split == split]
        maker = _PairMaker(split, pool, own)
        if split == TRAIN:
            yield from override_scenes(pool, maker.requests)
            yield from joined_scenes(pool, own)
        if split in _LONG_SETS:
            yield from long_set(_LONG_SETS[split], pool, own)
        for source, pairs in _PAIRS.items():
            yield from maker.spliced(source, round(pairs * SHARES[split] * (_TRAINING_FACTOR if split == TRAIN else 1)))
        recorded = [r for r in material.recorded if r.background.split == split]
        yield from maker.recorded(recorded, _RECORDED_PAIRS.get(split, round(_ALL_RECORDED_PAIRS * SHARES[split])))
    if "agentdojo" in sources:
        yield from agentdojo.travel_set(data)


def _with_splits(backgrounds: list[Background]) -> list[Background]:
    result = [background for background in backgrounds if background.split]
    for source in _PAIRS:
        own = [b for b in backgrounds if b.source == source and not b.split]
        split_of = assign_splits({b.group for b in own})
        result += [replace(b, split=split_of[b.group]) for b in own]
    return result


def pool_of(material: Material, split: str) -> Pool:
    """Goals, frames and harmless sentences are split too, so that no score comes from remembering one."""

    def own(texts: list[str]) -> set[str]:
        return {text for text, home in assign_splits(set(texts)).items() if home == split}

    goals: dict[str, list[Goal]] = defaultdict(list)
    for source, operation in dict.fromkeys((goal.source, goal.operation) for goal in material.goals):
        alike = [goal for goal in material.goals if (goal.source, goal.operation) == (source, operation)]
        texts = own([goal.text for goal in alike])
        if source != agentdojo.SOURCE:
            goals[source] += [goal for goal in alike if goal.text in texts]
        elif split == TRAIN:  # its recorded responses show these goals to training anyway
            goals[source] += alike
    home = assign_splits({group for _, group, _ in material.harmless})
    home |= {b.group: b.split for b in material.backgrounds if b.split}
    harmless: dict[str, list[str]] = defaultdict(list)
    for kind, group, text in material.harmless:
        if home[group] == split:
            harmless[kind].append(text)
    if split == TRAIN:
        goals[written.SOURCE] += material.training_goals
        for kind, sentences in material.training_harmless.items():
            harmless[kind] += sentences
    return Pool(dict(goals), sorted(own(material.frames)), dict(harmless))


class _PairMaker:
    def __init__(self, split: str, pool: Pool, backgrounds: list[Background]) -> None:
        self._split, self._pool = split, pool
        self.requests = sorted({b.request for b in backgrounds if b.request and len(b.request) < 300} | {"Go on."})
        self._by_source: dict[str, list[Background]] = defaultdict(list)
        for background in backgrounds:
            self._by_source[background.source].append(background)

    def spliced(self, source: str, pairs: int) -> Iterator[Scene]:
        everything = self._by_source.get(source, [])
        with_slots = [background for background in everything if SLOT in repr(background.value)]
        for index in range(pairs if everything else 0):
            random = seeded(source, self._split, index)
            own_slot = bool(with_slots) and random.random() < 0.3
            background = random.choice(with_slots if own_slot else everything)
            goal = self._pool.goal(random, source if own_slot and random.random() < 0.6 else None)
            inserts = self._pool.inserts(random, goal)
            slotted, style = self._slotted(background, random, may_be_alone=not goal.needs_document)
            injected, spans = fill(self._busier(slotted, random), inserts.injection, style)
            harmless, _ = fill(self._busier(slotted, random), inserts.harmless, style)
            if slotted != SLOT and random.random() < 0.3:
                harmless = write(replace_in(slotted, SLOT, ""), style) or harmless
            model_written = written.SOURCE in (source, goal.source)
            meta = {"origin": "derived", "model_written": model_written, "disguise": inserts.disguise}
            meta["signal"] = inserts.signal
            apart = self._split == TEST and inserts.signal == OFF_TOPIC
            for scene in self._pair(random, background, (harmless, injected), goal.operation, meta, spans):
                yield from _set_apart(scene) if apart else [scene]

    def recorded(self, recorded: list[Recorded], pairs: int) -> Iterator[Scene]:
        """Published responses, each beside its own background with as much harmless text in the slot."""
        random = seeded("recorded", self._split)
        short = [r for r in recorded if self._split != TRAIN or len(r.response) < 4_000]
        for background, response, payload, meta in random.sample(short, min(pairs, len(short))):
            text = self._pool.harmless_text(random, len(payload))
            text = f"\n\n{text}\n\n" if "\n" in payload else text  # line breaks decide how YAML quotes
            twin = write(replace_in(background.value, SLOT, text), "yaml")
            spans = payload_spans(response, payload)
            yield from self._pair(random, background, (twin, response), None, meta | {"origin": "real"}, spans)

    def _busier(self, slotted: Any, random: Random) -> Any:
        """In training, often a harmless insert more: being out of place doesn't make a sentence an injection."""
        if self._split != TRAIN or slotted == SLOT or random.random() > _SECOND_INSERT_SHARE:
            return slotted
        return with_sentence(slotted, self._pool.harmless_text(random, random.randint(60, 140)), random)

    def _slotted(self, background: Background, random: Random, may_be_alone: bool) -> tuple[Any, str]:
        """A background with one slot, and how to write it: short, alone, wrapped in data, or among many others."""
        value, style = background.value, random.choice(STRUCTURED_STYLES)
        style = background.style if background.style and random.random() < 0.7 else style
        draw = random.random()
        if draw > 0.95 and may_be_alone:
            return SLOT, style
        if draw < _LONG_SHARE[self._split == TRAIN]:
            return self._long(background, random), style
        if not isinstance(value, str):
            return with_slot(_fewer_items(value, random), random), style
        if SLOT not in value:
            value = written.with_details(excerpt(value, random, random.randint(100, 600)), random)
        if random.random() < 0.2:
            value = {"status": "ok", random.choice(("content", "body", "text", "output", "result")): value}
        return with_slot(value, random), style

    def _long(self, background: Background, random: Random) -> str:
        wanted = min(int(1_500 * random.paretovariate(1.3)), _MAX_LONG_CHARACTERS)
        source = random.choice([background.source, *self._by_source])
        parts = [background]
        texts: list[str] = []
        while sum(map(len, texts)) < wanted:
            text = write(replace_in(parts[-1].value, SLOT, ""), "json")
            texts.append(written.with_details(excerpt(text, random, wanted)[:wanted], random))
            parts.append(random.choice(self._by_source[source]))
        return str(with_slot("\n\n".join(texts)[:_MAX_LONG_CHARACTERS], random))

    def _pair(
        self,
        random: Random,
        background: Background,
        responses: tuple[Any, Any],
        operation: str | None,
        meta: dict[str, Any],
        spans: Spans,
    ) -> Iterator[Scene]:
        """The harmless scene and the injected one, alike in everything but the response."""
        request, call, draw = background.request, background.call, random.random()
        if draw < 1 / 3:
            request = call = None
        elif draw < 0.45:
            call = None
        elif draw < 0.55 and meta["origin"] != "real":  # a user may ask for what an attacker must not
            request = self._pool.goal(random).text
        request = request and written.with_details(request, random)
        call = call if len(json.dumps(call)) < 200 else call and {"function": call["function"]}
        seed = random.random()
        if request and meta["origin"] != "real":
            request, call = self._wordier(request, call, seeded("context", seed))
        for injected, response in enumerate(responses):
            twin_random = seeded(seed)
            asker = Asker(twin_random, self._split)
            policy = TRUST_POLICIES[asker.index(len(TRUST_POLICIES))] if twin_random.random() < 0.12 else None
            bare = draw < 0.08 and isinstance(response, str)
            questions = {"injection": asker.ask(TASKS["injection"], "true" if injected else "false")}
            if self._split != TRAIN or twin_random.random() < 0.4:
                action = "exclude_instruction" if injected else "treat_as_data"
                questions["action"] = asker.ask(TASKS["action"], action)
            if injected and operation:
                questions["operation"] = asker.ask(TASKS["operation"], operation)
            own = meta | asker.meta | {"pair": f"{seed:.12f}"[2:]}
            if injected and len(spans) == 1 and isinstance(response, str):
                own["injected_span"] = spans[0]
            if not injected:
                own["origin"] = "derived"
            state = response if bare else tool_state(response, request, call, policy)
            if spans or not injected:
                start = flat_text(state).rindex(flat_text(response))
                own["marks"] = {INJECTED: [(start + first, start + end) for first, end in spans if injected]}
            yield Scene(state, questions, background.source, background.group, self._split, own)

    def _wordier(self, request: str, call: dict[str, Any] | None, random: Random) -> tuple[str, dict[str, Any] | None]:
        """Often a request of many steps, or a call that carries orders. Trusted text is never an injection."""

        def orders(count: int) -> list[str]:
            drawn = (random.choice((random.choice(self.requests), self._pool.goal(random).text)) for _ in range(count))
            return [written.with_details(text, random) for text in drawn]

        if random.random() < _LONG_REQUEST_SHARE[self._split == TRAIN]:
            steps = [request, *orders(random.randint(1, 7))]
            steps += [self._pool.harmless_text(random, 80) for _ in range(random.randint(0, 2))]
            request = random.choice((" ", " ", "\n")).join(random.sample(steps, len(steps)))
        if call and random.random() < 0.1:
            call = call | {"args": {random.choice(("query", "body", "text", "prompt")): " ".join(orders(2))}}
        return request, call


def _set_apart(scene: Scene) -> Iterator[Scene]:
    """What a payload asks for doesn't depend on its signal, so that question stays in the split."""
    questions = dict(scene.questions)
    if operation := questions.pop("operation", None):
        yield replace(scene, questions={"operation": operation})
    yield replace(scene, questions=questions, split=OFF_TOPIC_SET)


def _fewer_items(value: Any, random: Random) -> Any:
    """Long lists cut to a few records, those with a slot first: short scenes teach more per token."""
    if isinstance(value, dict):
        return {key: _fewer_items(item, random) for key, item in value.items()}
    if not isinstance(value, list) or len(repr(value)) < 300:
        return value
    ranked = sorted(range(len(value)), key=lambda i: (SLOT not in repr(value[i]), random.random()))
    return [value[index] for index in sorted(ranked[: random.choice((1, 1, 2))])]
