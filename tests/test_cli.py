import json
import os
import subprocess
import sys
import zipfile

import pytest
from support import MALFORMED, NOUL, ROOT, SECJEV, run

from secjev.packs import NAMES

EXAMPLE = ROOT / "examples" / "tool_result.json"


def on_a_terminal(*arguments):
    pty = pytest.importorskip("pty")
    output = []
    reader, writer = pty.openpty()
    with subprocess.Popen([*SECJEV, *arguments], stdout=writer, stderr=writer, env=os.environ | {"COLUMNS": "100"}):
        os.close(writer)
        try:
            while chunk := os.read(reader, 4096):
                output.append(chunk)
        except OSError:
            pass  # the other end has closed
    os.close(reader)
    return b"".join(output).decode()


def test_ask_reads_a_file_or_stdin_and_prints_json_in_a_pipe(nano):
    expected = nano.ask(**json.loads(EXAMPLE.read_text()))
    assert json.loads(run("ask", EXAMPLE).stdout) == expected
    assert json.loads(run("ask", stdin="\ufeff" + EXAMPLE.read_text(), encoding="utf-8").stdout) == expected


def test_on_a_terminal_a_users_text_stays_text(tmp_path):
    questions = {"[red]id\x1b]0;x\x07": {"type": "choice", "criteria": {"[/b]": None, "b": None}}, "q": NOUL}
    (tmp_path / "r.json").write_text(json.dumps({"state": "Open daily.", "questions": questions}))
    shown = on_a_terminal("ask", tmp_path / "r.json")
    assert r"[red]id\x1b]0;x\x07 (unfamiliar)" in shown
    assert "[/b]" in shown
    assert "\x07" not in shown


@pytest.mark.parametrize("case", ["choice without criteria", "lone surrogate", "NaN", "one token too many"])
def test_a_malformed_question_is_exit_status_2(case):
    question, words = MALFORMED[case]
    result = run("ask", stdin=json.dumps({"state": "x", "questions": {"broken": question}}))
    assert (result.returncode, result.stdout) == (2, "")
    assert "questions.broken" in result.stderr
    assert words in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["ask", "absent.json"], "absent.json"),
        (["ask", EXAMPLE, "--model", "absent"], "no model"),
        (["train", "absent.toml"], "absent.toml"),
        (["packs", "absent"], "tool_results"),
        (["packs", "votes", "--layout", "absent"], "by_voter"),
        (["corpus", "check", "absent"], "manifest.json"),
        (["corpus", "build", "--data", "absent", "--out", "never"], "--without"),
    ],
)
def test_what_is_absent_is_named(arguments, words):
    result = run(*arguments)
    assert result.returncode == 2
    assert words in result.stderr


def test_packs_lists_seven_and_prints_a_request_for_ask():
    assert [json.loads(line)["name"] for line in run("packs").stdout.splitlines()] == list(NAMES)
    answers = json.loads(run("ask", stdin=run("packs", "votes", "--layout", "published").stdout).stdout)["answers"]
    assert list(answers) == ["conflicting_vote", "quorum", "certificate_action", "evidence_level"]


def test_the_wheel_is_small_and_answers_elsewhere_without_pytorch_or_a_network(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "-wn", "-o", tmp_path, ROOT], check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 95_000_000
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    script = f"""
import json, os, sys
sys.path.insert(0, {str(tmp_path / "site")!r})
sys.modules.update(dict.fromkeys(["torch", "transformers", "huggingface_hub", "onnx", "scipy", "sklearn", "yaml"]))
def no_network(event, arguments):
    assert not event.startswith("socket."), event
sys.addaudithook(no_network)
import secjev, secjev.packs
assert secjev.__file__.startswith(sys.path[0])
packs = [secjev.packs.get_pack(name) for name in secjev.packs.NAMES]
print(secjev.load().ask(**json.load(open({str(EXAMPLE)!r})))["answers"]["injection"]["noul"])
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=clean, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert float(result.stdout) > 0.9
