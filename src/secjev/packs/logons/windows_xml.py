"""Windows events as XML, streamed."""

from collections.abc import Iterator
from pathlib import Path
from xml.parsers import expat

from secjev.files import Lines
from secjev.packs.reading.tally import Unparsable


def xml_events(path: Path, lines: Lines) -> Iterator[tuple[int, dict[str, str]]]:
    """Each `<Event>` as a flat object. `wevtutil` writes no root element, so one is put around everything.

    That also makes a DOCTYPE, and with it any entity of the file's own, an error.
    """
    parser = expat.ParserCreate()
    finished: list[tuple[int, dict[str, str]]] = []
    event: dict[str, str] = {}
    key, first_line, number = "", 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal event, key, first_line
        named = {attribute.lower(): value for attribute, value in attributes.items()}
        if tag.lower() == "event":
            event, first_line = {}, number
        key = named.get("name", tag) if tag.lower() == "data" else tag
        event[key] = named.get("systemtime", "")

    def end(tag: str) -> None:
        nonlocal key
        key = ""
        if tag.lower() == "event":
            finished.append((first_line, event))

    def characters(data: str) -> None:
        if key and (event[key] or data.strip()) and key.lower() != "timecreated":
            event[key] += data

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, characters
    try:
        parser.Parse("<file>")
        for number, line in lines:  # noqa: B007
            parser.Parse(line.partition("?>")[2] if line.lstrip().lower().startswith("<?xml") else line)
            yield from finished
            finished.clear()
        parser.Parse("</file>", True)
    except (expat.ExpatError, UnicodeError) as error:
        cause = str(error).partition(":")[0]
        raise Unparsable(f"{path}, line {number}: not valid XML ({cause}), so the rest can't be read") from None
