"""The docs' snippets and commands run, their links lead somewhere, and imports keep to the order that they give."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from serving import closed_url
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVER = "127.0.0.1:8000"


def blocks(language):
    found = [
        (page.name, code) for page in PAGES for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]
    return [pytest.param(code, id=page) for page, code in found if "# Not run by the tests" not in code]


def shell(code, folder):
    """Status 1 is a scan with findings."""
    (folder / "examples").symlink_to(ROOT / "examples")
    strict = "set -o pipefail; trap '[[ $? = 1 && $BASH_COMMAND = *scan* ]] || exit 9' ERR\n"
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-c", f"{strict}{code}\ntrue"]
    return subprocess.check_output(command, cwd=folder, env=os.environ | path, stdin=subprocess.DEVNULL, text=True)


@pytest.mark.parametrize("code", blocks("python"))
def test_a_snippet_runs_and_prints(code, open_server, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(code.replace(SERVER, open_server), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("code", blocks("sh"))
def test_a_command_runs(code, open_server, tmp_path):
    if "venv" in code:  # CI itself runs these
        steps = [step.strip() for step in re.split("&&|\n", code)]
        assert all(step in (ROOT / ".ci/run").read_text() for step in steps)
    else:
        output = shell(code.replace(SERVER, open_server), tmp_path)
        assert '"detail"' not in output
        assert output or (tmp_path / "normal.json").exists()


def test_the_beam_search_falls_back_to_its_pre_filter(tmp_path):
    script = f"python examples/next_hop/make_scenes.py; python examples/next_hop/search.py {closed_url()}"
    alone, fallen_back, count = (line.partition(": ")[2] for line in shell(script, tmp_path).splitlines())
    assert alone == fallen_back
    assert "unreachable" in count
    assert (tmp_path / "next-hop-train.jsonl").read_text().count('"label"') > 500


def test_links_lead_to_files_and_headings():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in headings], (page, anchor)


def test_imports_point_up_the_documented_list():
    source = ROOT / "src" / "secjev"
    order = re.findall(r"^\| `(\w+)`", (ROOT / "docs" / "architecture.md").read_text(), re.M)
    for path in set(source.rglob("*.py")) - {source / "__init__.py", source / "__main__.py"}:
        top = path.relative_to(source).parts[0].removesuffix(".py")
        rank = order.index(top) if top in order or path.parent != source else 0
        imported = set(re.findall(r"(?:from|import) secjev\.(\w+)", path.read_text()))
        assert not imported & set(order[rank + 1 :]), path
    assert "secjev" not in (source / "corpus/checks/recompute.py").read_text().rpartition('"""\n\nimport')[2]
