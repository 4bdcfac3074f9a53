"""The frame and style that the HTML reports share."""

from html import escape
from importlib.resources import files
from string import Template


def report_page(title: str, body: str) -> str:
    """`title` is text, and `body` is HTML."""
    frame = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return Template(frame).substitute(title=escape(title), body=body)
