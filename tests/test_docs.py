"""The docs' snippets and commands run, their links lead somewhere, and imports keep to the order that they give."""

import json
import os
import pty
import re
import subprocess
import sys
import tomllib
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from textwrap import dedent

import pytest
from serving import closed_url
from support import ROOT

from secjev.integrations.config import ConfigFile
from secjev.integrations.hooks import AGENTS
from secjev.protocol.request import validate_request
from secjev.training.recipe import read_recipe

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVER = "127.0.0.1:8000"
NOT_RUN = "# Not run by the tests"
PROBABILITY = r"(?<![\d.])([01]\.\d+)(?![\d.])"


def all_blocks():
    """Each block's page, language and code, and its output: the `text` block after it, if that is one."""
    for page in PAGES:
        found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.S | re.M)
        for (language, code), (following, shown) in pairwise([*found, ("", "")]):
            yield page.name, language, dedent(code), shown if following == "text" else ""


def blocks(language):
    return [
        pytest.param(code, shown, id=page)
        for page, own, code, shown in all_blocks()
        if own == language and NOT_RUN not in code
    ]


def assert_shows(output, shown):
    """`...` stands for anything. Colours, bars and spacing don't count, and probabilities differ a little by CPU."""
    output, shown = (" ".join(re.sub(r"\x1b\[[\d;]*m|█", "", text).split()) for text in (output, shown))
    parts = re.split(PROBABILITY, shown)
    found = re.search(PROBABILITY.join(re.escape(part).replace(r"\.\.\.", ".*?") for part in parts[::2]), output)
    assert found, output
    assert list(map(float, found.groups())) == pytest.approx(list(map(float, parts[1::2])), abs=0.05)


def shell(code, folder):
    """What a terminal shows of stdout, and then stderr. Status 1 is a scan or a check with findings."""
    (folder / "examples").symlink_to(ROOT / "examples")
    strict = "set -o pipefail; trap '[[ $? = 1 && $BASH_COMMAND =~ secjev.(scan|check) ]] || exit 9' ERR\n"
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "COLUMNS": "120",
    }
    command, output, (screen, terminal) = ["bash", "-c", f"{strict}{code}\ntrue"], b"", pty.openpty()
    with (folder / ".stderr").open("w+") as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": errors}
        with subprocess.Popen(command, cwd=folder, env=variables, **streams) as process:
            os.close(terminal)
            with suppress(OSError):  # which is how Linux ends a terminal's output
                while chunk := os.read(screen, 4096):
                    output += chunk
        os.close(screen)
    shown = output.decode() + (folder / ".stderr").read_text()
    assert process.returncode == 0, shown
    return shown


def test_every_block_is_of_a_tested_kind_or_says_that_it_is_not_run():
    tested = {"python", "sh", "text", "json", "toml", "nginx"}  # the reverse proxy's tests have nginx's settings
    assert not [(page, code) for page, language, code, _ in all_blocks() if not (language in tested or NOT_RUN in code)]


@pytest.mark.parametrize(("code", "shown"), blocks("python"))
def test_a_snippet_runs_and_prints_what_is_shown(code, shown, open_server, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(code.replace(SERVER, open_server), {})
    output = capsys.readouterr().out
    assert bool(output) == ("print(" in code)
    assert_shows(output, shown)


@pytest.mark.parametrize(("code", "shown"), blocks("sh"))
def test_a_command_runs_and_prints_what_is_shown(code, shown, open_server, tmp_path):
    if "venv" in code:  # CI itself runs these
        steps = [step.strip() for step in re.split("&&|\n", code)]
        assert all(step in (ROOT / ".ci/run").read_text() for step in steps)
    else:
        output = shell(code.replace(SERVER, open_server), tmp_path)
        assert output
        assert '"detail"' not in output
        assert_shows(output, shown)


@pytest.mark.parametrize(("code", "shown"), blocks("toml"))
def test_toml_is_a_recipe_or_a_configuration_of_the_guard(code, shown, tmp_path):
    (path := tmp_path / "shown.toml").write_text(code)
    assert read_recipe(path) if "out" in tomllib.loads(code) else ConfigFile(path).current()


@pytest.mark.parametrize(("code", "shown"), blocks("json"))
def test_json_is_a_request_or_an_agents_settings(code, shown):
    value = json.loads(code)
    if "hooks" in value:
        [agent] = set(re.findall(r"secjev hook ([\w-]+)", code))
        assert value["hooks"].keys() == AGENTS[agent].events.keys()
    elif "mcpServers" in value:
        assert all(
            [own["command"], *own["args"][:2]] == ["secjev", "mcp", "--"] for own in value["mcpServers"].values()
        )
    else:
        assert validate_request(value).questions


def test_the_beam_search_falls_back_to_its_pre_filter(tmp_path):
    script = f"python examples/next_hop/make_scenes.py; python examples/next_hop/search.py {closed_url()}"
    alone, fallen_back, count = (line.partition(": ")[2] for line in shell(script, tmp_path).splitlines()[:3])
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
