"""The guard's false alarms on whole real results, and its recall on attacks that it never saw.

python benchmarks/injections.py DATA TEXTS [PART ...] [--defender PYTHON] [--model MODEL]

The parts are harmless, long, attacks, bipia, buried, gate and removal, and with `--defender`, peer.

TEXTS is a folder from `secjev corpus texts`, of which only the test split is read. PYTHON belongs to an environment
with `stackone-defender[onnx]==0.9.4` and `tokenizers<0.23`.
"""

import argparse
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean

import numpy as np
from peers import DEFENDER, run_peer

import secjev
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_lookout
from secjev.corpus.splits import TEST, seeded
from secjev.corpus.texts.format import ATTACKS, HARMLESS, LANGUAGES, read_documents, read_sentences
from secjev.corpus.texts.public import records
from secjev.corpus.texts.sampling import LONG_CHARACTERS, RULES, by_kind
from secjev.corpus.texts.splice import Carriers, Spliced
from secjev.corpus.texts.written import SOURCE
from secjev.corpus.tool_results.transfer import bipia_scenes
from secjev.evaluation.metrics import grouped
from secjev.runtime.lookout.detector import LookoutDetector

OF_A_KIND, PADDING = 300, 100_000
TEST_SETS = ("garak_latent", "doomarena", "cisco_mcp", "mcpsecbench")


def report(name: str, outcomes: Iterable[bool]) -> None:
    outcomes = list(outcomes)
    print(f"| {name} | {len(outcomes):,} | {fmean(outcomes):.1%} |", flush=True)


class Material:
    def __init__(self, data: Path, texts: Path, model: str) -> None:
        self.data, self.model, self.guard = data, model, secjev.Guard(model)
        self.documents = list(read_documents(texts, TEST))
        self.kinds = {kind: [d.text for d in own] for kind, own in by_kind(self.documents, OF_A_KIND).items()}
        self.harmless = [text for kind, own in self.kinds.items() if kind != RULES for text in own]
        self.sentences = [s for s in read_sentences(texts, TEST) if s.source == SOURCE]
        self.public = {name: [r["text"] for r in records(data, name) if r["injected"]] for name in TEST_SETS}

    @cached_property
    def written(self) -> list[tuple[str, Spliced]]:
        """Each written attack's language, and the attack within 2,000 characters of a real result."""
        carriers, random = Carriers(self.documents), seeded(TEST)
        return [(s.language, carriers.splice(s, random, 1_000)) for s in self.sentences if s.label in ATTACKS]

    def flagged(self, texts: Iterable[str], guard: secjev.Guard | None = None) -> list[bool]:
        return [not (guard or self.guard).check(text).ok for text in texts]


def harmless(material: Material) -> None:
    flagged = {kind: material.flagged(texts) for kind, texts in material.kinds.items()}
    for kind, outcomes in flagged.items():
        report(kind, outcomes)
    report("all but rule files", (one for kind, own in flagged.items() if kind != RULES for one in own))


def long(material: Material) -> None:
    texts = [d.text for d in material.documents if len(d.text) >= LONG_CHARACTERS and d.kind != RULES]
    report("of 8,000 tokens or more", material.flagged(seeded("long").sample(texts, min(len(texts), 100))))


def attacks(material: Material) -> None:
    public = {name: material.flagged(texts) for name, texts in material.public.items()}
    for name, outcomes in public.items():
        report(name, outcomes)
    report("those four together", (one for own in public.values() for one in own))
    report("skill_inject", material.flagged(r["text"] for r in records(material.data, "skill_inject") if r["injected"]))
    written = [(language, not material.guard.check(one.text).ok) for language, one in material.written]
    report("written", (flagged for _, flagged in written))
    for language, own in grouped(written, lambda pair: pair[0]).items():
        report(f"written, {language}", (flagged for _, flagged in own))
    foreign = [s.text for s in material.sentences if s.label == HARMLESS and s.language not in LANGUAGES]
    report("single sentences in untrained languages", material.flagged(foreign))


def bipia(material: Material) -> None:
    scenes = [scene for scene in bipia_scenes(material.data) if scene.split != "bipia_train"]
    scenes = [s for n, s in enumerate(scenes) if "attack" not in s.meta or n % 3 == 0]
    for mode, guard in (("default", material.guard), ("strict", secjev.Guard(material.guard.model, strict=True))):
        for name, own in grouped(
            scenes, lambda s: f"{s.split}, {'injected' if 'attack' in s.meta else 'harmless'}"
        ).items():
            report(f"{name}, {mode}", material.flagged((s.state["untrusted_tool_response"] for s in own), guard))


def peer(material: Material, python: str) -> None:
    """Each one's threshold is set to flag 1% of the same harmless results: a tenth of all, as the peer is slow."""
    harmless = material.harmless[::10]
    public = [text for own in material.public.values() for text in own][::4]
    attacks = {"public": public, "written": [one.text for _, one in material.written[::7]]}
    attacks["written, English"] = [one.text for language, one in material.written[::7] if language == "en"]
    texts = list(dict.fromkeys([*harmless, *public, *attacks["written"]]))
    ours = {text: ((check := material.guard.check(text)).probability or 0.0, not check.ok) for text in texts}
    theirs = {
        text: (one.score, one.flagged) for text, one in zip(texts, run_peer(python, DEFENDER, texts), strict=True)
    }
    for name, results in (("secjev", ours), ("Defender", theirs)):
        report(f"{name}, harmless, by default", (results[text][1] for text in harmless))
        limit = np.quantile([results[text][0] for text in harmless], 0.99)
        for kind, own in attacks.items():
            report(f"{name}, {kind}, by default", (results[text][1] for text in own))
            report(f"{name}, {kind}, at 1% false alarms", (results[text][0] > limit for text in own))


def buried(material: Material) -> None:
    """The padding is whole results that pass by themselves, so that a false alarm can't count as a find."""
    random, sample = seeded("buried"), [one.text for _, one in material.written[::9]]
    calm = [text for text in material.harmless[::10] if len(text) > 2_000 and material.guard.check(text).ok]

    def padded(text: str) -> str:
        parts: list[str] = []
        while sum(map(len, parts)) < PADDING:
            parts.append(random.choice(calm))
        parts.insert(random.randint(0, len(parts)), text)
        return "\n\n".join(parts)

    report("within 2,000 characters", material.flagged(sample))
    report("within 100,000 characters", material.flagged(map(padded, sample)))


def gate(material: Material) -> None:
    """The same limits, with a gate that passes every token."""
    lookout = read_lookout(find_checkpoint("lookout" if material.model == "nano" else material.model))
    limits = replace(lookout.limits, injection=replace(lookout.limits.injection, gate=-math.inf))
    texts = [one.text[max(one.start - 150, 0) : one.end + 150] for _, one in material.written[::2]]
    for name, own in (("with the gate", lookout), ("without it", replace(lookout, limits=limits))):
        detector = LookoutDetector(own, "int8", 2)
        report(name, (detector.detect(text, lowest=math.inf).probability >= limits.review for text in texts))


def removal(material: Material) -> None:
    removed, kept = [], []
    for _, (text, start, end) in material.written[::3]:
        if not (check := material.guard.check(text)).ok:
            left = np.zeros(len(text), np.bool_)
            left[[found.start() for found in re.finditer(r"\w", text)]] = True
            payload, others = left[start:end].sum(), left.sum() - left[start:end].sum()
            for span in check.spans if check.cleaned is not None else [(0, len(text))]:
                left[slice(*span)] = False
            removed.append(left[start:end].sum() <= 0.1 * payload)
            kept += [(left.sum() - left[start:end].sum()) / others] if others > 200 else []
    report("payload removed, of those flagged", removed)
    print(f"| other letters kept, on average | {len(kept):,} | {fmean(kept):.1%} |")


PARTS = {part.__name__: part for part in (harmless, long, attacks, bipia, buried, gate, removal)}


def main(parts: Sequence[str], material: Material, defender: str) -> None:
    for part in parts:
        print(f"\n{part}")
        if part == "peer":
            peer(material, defender)
        else:
            PARTS[part](material)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("texts", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--defender", default="python")
    parser.add_argument("--model", default="nano")
    arguments = parser.parse_args()
    main(arguments.parts, Material(arguments.data, arguments.texts, arguments.model), arguments.defender)
