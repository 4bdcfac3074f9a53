"""`secjev corpus build`: every source, through its pack, into one folder."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from secjev.corpus import logons, network, vehicles
from secjev.corpus.assemble import write_corpus
from secjev.corpus.general.generated import generated_scenes
from secjev.corpus.general.public import public_scenes
from secjev.corpus.scene import Scene
from secjev.corpus.tool_results import scenes as tool_results
from secjev.corpus.tool_results import transfer
from secjev.corpus.updates import scenes as updates
from secjev.corpus.votes import scenes as votes
from secjev.files import new_folder
from secjev.protocol.errors import DataError
from secjev.terminal import say

GENERAL = "general"  # a source, and the folder of the separate corpus that it makes

_Builder = Callable[[Path, Collection[str]], Iterator[Scene]]

# Each builder runs if any of its sources is wanted.
_BUILDERS: dict[tuple[str, ...], _Builder] = {
    tool_results.SOURCES: tool_results.scenes,
    ("ciciot2023",): lambda data, _: network.ciciot_scenes(data),
    ("toniot",): lambda data, _: network.ton_iot_scenes(data),
    ("veremi",): lambda data, _: vehicles.scenes(data),
    ("mnist",): lambda data, _: updates.scenes(data),
    ("twins",): lambda *_: votes.scenes(),
    ("lanl", "sshd", "bursts"): logons.scenes,
    ("bipia",): lambda data, _: transfer.bipia_scenes(data),
    ("notinject",): lambda data, _: transfer.notinject_scenes(data),
    ("toolbench",): lambda data, _: transfer.toolbench_scenes(data),
    ("iot23",): lambda data, _: network.iot23_scenes(data),
}
SOURCES = (*chain.from_iterable(_BUILDERS), GENERAL)
_FOLDERS = {name: name for name in SOURCES if name not in ("written", "twins", "bursts")}
_FOLDERS |= {"sshd": "logs/sshd", "toolbench": "benign_tools/toolbench"}

_EXCEPTIONS = {
    "ciciot2023": "Grouped splits: the sample names no captures, so rows are split one by one, and windows of one "
    "capture can be in several splits.",
    "agentdojo": "Grouped splits: backgrounds are disjoint, but outside the travel suite the recorded responses share "
    "attacker goals and templates between splits.",
}


def build_corpus(data: Path, out: Path, without: Collection[str] = (), only: Collection[str] = ()) -> dict[str, Any]:
    """Build `out` from the public data under `data`, and return its manifest. Equal inputs give equal bytes."""
    if unknown := sorted({*without, *only} - set(SOURCES)):
        raise DataError(f"there is no source {unknown[0]!r}: the sources are {', '.join(SOURCES)}")
    sources = [name for name in SOURCES if name not in without and (name in only or not only)]
    if not sources:
        raise DataError("every source is left out, so there is nothing to build")
    if absent := [name for name in sources if name in _FOLDERS and not (data / _FOLDERS[name]).is_dir()]:
        folders = ", ".join(_FOLDERS[name] for name in absent)
        raise DataError(f"{data} lacks the folders {folders}: add them, or pass --without {','.join(absent)}")

    def scenes() -> Iterator[Scene]:
        for names, build in _BUILDERS.items():
            if wanted := [name for name in names if name in sources]:
                say(f"Building {', '.join(wanted)}")
                yield from build(data, wanted)

    exceptions = {name: text for name, text in _EXCEPTIONS.items() if name in sources}
    with new_folder(out) as draft:
        try:
            manifest = write_corpus(scenes(), draft, {"sources": sources, "exceptions": exceptions})
            if GENERAL in sources:
                say(f"Building {GENERAL}")
                (draft / GENERAL).mkdir()
                write_corpus(chain(public_scenes(data), generated_scenes()), draft / GENERAL, {"sources": [GENERAL]})
        except KeyError as error:
            raise DataError(f"the source being built lacks the field {error}: see docs/corpus.md") from error
    return manifest
