"""The docs' Python runs, and imports keep to the order that the docs give."""

import re

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPETS = [(page.name, code) for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)]


@pytest.mark.parametrize(("page", "code"), SNIPPETS, ids=[page for page, _ in SNIPPETS])
def test_a_snippet_runs_and_prints(page, code, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(compile(code, page, "exec"), {})
    assert capsys.readouterr().out


def test_imports_point_up_the_documented_list():
    table = (ROOT / "docs" / "model.md").read_text().partition("## Code layout")[2]
    order = re.findall(r"`(\w+)`", table)
    for rank, package in enumerate(order):
        for path in (ROOT / "src" / "secjev" / package).rglob("*.py"):
            imported = set(re.findall(r"from secjev\.(\w+)", path.read_text()))
            assert not imported & set(order[rank + 1 :]), path
    assert "secjev" not in (ROOT / "src/secjev/corpus/checks/recompute.py").read_text().rpartition('"""\n\nimport')[2]
