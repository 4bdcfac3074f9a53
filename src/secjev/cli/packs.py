"""`secjev packs`."""

from typing import Annotated

import typer

from secjev.cli.options import JsonOption, print_json, print_table, wants_json
from secjev.protocol.errors import SecjevError
from secjev.terminal import say


def packs(
    name: Annotated[str | None, typer.Argument(help="Print this pack as a request for `secjev ask`.")] = None,
    layout: Annotated[str | None, typer.Option(help="Write the example state in this layout.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the built-in questions and state layouts."""
    from secjev.packs import NAMES, get_pack

    if name is None:
        every = [get_pack(name) for name in NAMES]
        if wants_json(as_json):
            for pack in every:
                tasks = {key: task.task for key, task in pack.tasks.items()}
                details = {"tasks": tasks, "layouts": list(pack.states), "formats": pack.formats}
                print_json({"name": pack.name, "summary": pack.summary, **details})
        else:
            print_table(("Pack", "Questions", "About"), ((p.name, ", ".join(p.tasks), p.summary) for p in every))
        return
    pack = get_pack(name)
    layout = layout or next(iter(pack.states))
    if layout not in pack.states:
        raise SecjevError(f"the pack {name} has no layout {layout!r}: its layouts are {', '.join(pack.states)}")
    if not wants_json(as_json):
        say(f"{pack.summary}.\nLayouts: {', '.join(pack.states)}\nReads: {'; '.join(pack.formats)}\n")
    print_json(pack.example(layout), indent=2)
