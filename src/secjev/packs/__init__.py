"""A pack is the one home of a domain's questions, state layouts, file readers and exact policy."""

from importlib import import_module

from secjev.packs.pack import Pack
from secjev.protocol.errors import SecjevError

NAMES = ("tool_results", "traffic", "connections", "vehicles", "updates", "votes", "logons")


def get_pack(name: str) -> Pack:
    if name not in NAMES:
        raise SecjevError(f"there is no pack {name!r}: the packs are {', '.join(NAMES)}")
    pack: Pack = import_module(f"{__name__}.{name}").PACK
    return pack
