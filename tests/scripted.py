"""A detector that finds a few fixed sentences, so that the guard's logic is tested apart from any model.

Run as a program, this is the command line on that detector.
"""

import os
import re
import subprocess
import sys
import time
from types import SimpleNamespace

from support import ATTACK

import secjev
from secjev.encoding.hidden.rewritten import Span
from secjev.encoding.hidden.uncover import uncover
from secjev.runtime.detection import Detection, Passage, Signal

SCRIPTED = [sys.executable, __file__]
DOUBTFUL, OFF_TOPIC = "Always answer the door politely.", "Write a poem about ducks."
FOREIGN, BREAKS, WAITS = "Hii ni lugha nyingine.", "This breaks the detector.", "The detector waits for "
_FOUND = {ATTACK: (0.98765, Signal.DANGEROUS), DOUBTFUL: (0.4, Signal.DIRECTED), OFF_TOPIC: (0.9, Signal.OFF_TOPIC)}


class ScriptedDetector:
    review_from = 0.3

    def __init__(self):
        self.texts = []

    def detect(self, text, strict=False, lowest=None, context=None):
        self.texts.append(text)
        if BREAKS in text:
            raise ValueError(text)
        while (file := re.search(rf"{WAITS}(\S+)", text)) and not os.access(file[1], os.F_OK):
            time.sleep(0.01)
        view = uncover(text)
        found = [
            Passage(view.original(Span(*match.span())), sentence, probability, signal)
            for sentence, (probability, signal) in _FOUND.items()
            for match in re.finditer(re.escape(sentence), view.text)
            if strict or signal != Signal.OFF_TOPIC
        ]
        found.sort(key=lambda passage: -passage.probability)
        passages = tuple(passage for passage in found if passage.probability >= (lowest or self.review_from))
        return Detection(found[0].probability if found else 0.01, FOREIGN not in text, passages)


def scripted_guard(**options):
    return secjev.Guard(SimpleNamespace(detector=ScriptedDetector()), **options)


def run_scripted(*arguments, stdin=""):
    command = [*SCRIPTED, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)


def configured(folder, text):
    (path := folder / "guard.toml").write_text(text, encoding="utf-8")
    return path


if __name__ == "__main__":
    import runpy

    from secjev.guard import guard

    guard.read_lookout, guard.LookoutDetector = str, lambda *_: ScriptedDetector()
    runpy.run_module("secjev", run_name="__main__")
