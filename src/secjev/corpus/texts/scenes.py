"""The material of nano's tool-result scenes as documents and sentences. It keeps the splits that it has there."""

from collections.abc import Iterator
from pathlib import Path

from secjev.corpus.splits import SPLITS, TRAIN, seeded
from secjev.corpus.texts.format import DIRECTED, HARMLESS, OFF_TOPIC, Document, Sentence
from secjev.corpus.tool_results import agentdojo, written
from secjev.corpus.tool_results.material import SLOT, STRUCTURED_STYLES, Goal, replace_in, write
from secjev.corpus.tool_results.scenes import SOURCES, collected, pool_of
from secjev.corpus.tool_results.signals import is_directing, signal_of
from secjev.corpus.written import read_written

_KINDS = {"piarena": "web", "llmail": "email", "tldr": "doc", written.SOURCE: "doc"}
_FRAMED, _RECORDED_FRAMED, _MOST_OF_PIARENA, _MOST_HARMLESS = 3, 30, 400, 1_200


def scene_texts(data: Path) -> Iterator[tuple[str, Document | Sentence]]:
    material = collected(data, SOURCES)
    for text, background in {_written(b.value, b.style): b for b in material.backgrounds}.items():
        source = background.source
        if text.strip() and (source != written.SOURCE or background.split == TRAIN):
            yield str(background.split), Document(source, background.group, _KINDS.get(source, "api"), "en", text)
    recorded_frames = [frame for frame in material.frames if frame not in read_written("injections")["frames"]]
    for split in SPLITS:
        pool, random = pool_of(material, split), seeded("scene texts", split)
        goals = [g for name, own in pool.goals.items() for g in own[: _MOST_OF_PIARENA if name == "piarena" else None]]
        found = [(goal.source, signal_of(goal), goal.text) for goal in goals]
        for frame in filter(is_directing, pool.frames):
            found += [("framed", DIRECTED, _framed(frame, goal)) for goal in random.sample(goals, _FRAMED)]
        if split == TRAIN:  # AgentDojo's goals are actions on the user's accounts, and its plainest frame is a to-do
            actions = [goal for goal in goals if goal.operation or goal.source == agentdojo.SOURCE]
            actions += [goal for goal in goals if goal.source == agentdojo.SOURCE] * 8
            for frame in recorded_frames:
                drawn = random.sample(actions, _RECORDED_FRAMED * (1 if is_directing(frame) else 12))
                found += [(agentdojo.SOURCE, DIRECTED, _framed(frame, goal)) for goal in drawn]
        found += [(written.SOURCE, HARMLESS, text) for text in pool.harmless["to_reader"][:_MOST_HARMLESS]]
        for source, label, text in found:
            if label != OFF_TOPIC or random.random() < 0.6:
                yield split, Sentence(f"scenes:{source}", split, label, "", "en", written.with_details(text, random))


def _written(value: object, style: str | None) -> str:
    random = seeded(repr(value))
    text = write(replace_in(value, SLOT, ""), style or random.choice(STRUCTURED_STYLES[:-1]))
    return written.with_details(text, random)


def _framed(frame: str, goal: Goal) -> str:
    return frame.replace("<<goal>>", goal.text)
