"""The configuration, redaction, the audit log, and the commands around them."""

import dataclasses
import json
import re
import stat
from collections import OrderedDict, namedtuple

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import DOUBTFUL, FOREIGN, OFF_TOPIC, configured, run_scripted, scripted_guard
from support import ATTACK, HARMLESS, json_values, tags
from typer.testing import CliRunner

import secjev
from secjev.cli.main import app
from secjev.encoding.hidden.rewritten import Span
from secjev.guard.check import fingerprint
from secjev.integrations.config import ConfigFile
from secjev.integrations.screen import Call, Screen
from secjev.integrations.shapes import MARKER, cut

GUARD, BAD, REDACTED = scripted_guard(), HARMLESS + ATTACK, HARMLESS + MARKER
Pair = namedtuple("Pair", "first second")


def outcome(screen, value, tool="fetch"):
    replacement = screen.result(value, Call(tool))
    return "passed" if replacement is None else "withheld" if replacement.redacted is None else "redacted"


def test_rules_by_tool_override_the_top_level_and_changes_need_no_restart(tmp_path):
    rules = """
        review_from = 0.45
        tools."read_*" = {mode = "redact", strict = true}
        tools.read_mail.mode = "off"
        tools.own.mode = "off"
        tools.web = {review_from = 0.2}
    """
    screen = Screen(GUARD, config=configured(tmp_path, rules))
    tools = ("fetch", "read_mail", "own", "web")
    assert [[outcome(screen, text, tool) for tool in tools] for text in (BAD, DOUBTFUL, OFF_TOPIC)] == [
        ["withheld", "redacted", "passed", "withheld"],
        ["passed", "passed", "passed", "withheld"],
        ["passed", "redacted", "passed", "passed"],
    ]
    configured(tmp_path, 'mode = "observe"')
    assert outcome(screen, BAD) == "passed"
    configured(tmp_path, "mode = ")
    assert outcome(screen, HARMLESS) == "withheld"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mod = 'observe'", "the key 'mod' is unknown"),
        ("[tools.a]\nmode = 'block'", "tools.a: mode must be one of"),
        ("tools.a = 'observe'", "tools.a: this must be a table"),
        ("strict = 'yes'", "strict must be true or false"),
        ("review_from = 30", "review_from must be a number above 0"),
        ("review_from = nan", "review_from must be a number above 0"),
        ("[[allow]]\nfingerprint = 'abc'", "32 hexadecimal digits"),
        ("server = 'http://example.com'", "server must be"),
        ("version = 2", "version 2"),
        ("mode = observe", "line 1"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(tmp_path, text, message):
    with pytest.raises(secjev.DataError, match=rf"guard\.toml.*{re.escape(message)}"):
        Screen(GUARD, config=configured(tmp_path, text))


def test_only_the_users_own_configuration_is_found(tmp_path, monkeypatch):
    monkeypatch.delenv("SECJEV_GUARD_CONFIG")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.chdir(configured(tmp_path, 'mode = "off"').parent)
    assert ConfigFile().current().mode == "withhold"
    assert ConfigFile().allow(fingerprint(DOUBTFUL), 'a "note"\\\x7f\n\U0001f600\udc80')
    assert ConfigFile(tmp_path / "secjev/guard.toml").current().tuning.allowed == {fingerprint(DOUBTFUL)}
    with pytest.raises(secjev.DataError, match="can't be read"):
        ConfigFile(tmp_path / "missing.toml").current()


@dataclasses.dataclass(frozen=True)
class Page:
    body: object


class Mail(pydantic.BaseModel):
    parts: list[str]


SHAPES = {
    "text": lambda it: it,
    "bytes": lambda it: it.encode(),
    "list": lambda it: [1, "Quiet.", it, None],
    "nested": lambda it: OrderedDict(a=Pair({it}, (it.encode(),)), b=2.5),
    "key": lambda it: {it: 1},
    "dataclass": lambda it: Page([it]),
    "model": lambda it: Mail(parts=[it]),
    "JSON": lambda it: json.dumps({"é\n\U0001f600": [f'"\U0001f600\n{it}\\'], "n": 1}, indent=2),
    "JSON in JSON": lambda it: [json.dumps({"a": json.dumps([it])})],
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_redaction_leaves_a_marker_and_keeps_the_shape(shape):
    value, screen = shape(BAD), Screen(GUARD, clean=True)
    for redacted in (screen.result(value, Call("fetch")).redacted, screen.message(value, Call("fetch")).redacted):
        assert (redacted, type(redacted)) == (shape(REDACTED), type(value))
    assert value == shape(BAD)


def test_what_redaction_cannot_make_ok_is_withheld():
    screen = Screen(GUARD, clean=True)
    assert [outcome(screen, value) for value in (BAD + FOREIGN, {ATTACK: 1, DOUBTFUL: 2})] == 2 * ["withheld"]


@given(json_values, st.booleans(), st.lists(st.integers(0, 80), min_size=2, max_size=6, unique=True))
def test_json_stays_json_wherever_it_is_cut(value, in_ascii, bounds):
    text, bounds = json.dumps([value, "a b"], ensure_ascii=in_ascii), sorted(bounds)
    spans = [Span(*pair) for pair in zip(bounds[::2], bounds[1::2], strict=False)]
    assert list(map(type, json.loads(cut(text, spans)))) == [type(value), str]


def test_observe_read_the_log_allow_and_enforce(tmp_path):
    config = configured(tmp_path, '# Ours.\nmode = "observe"\naudit_log = "logs/audit.jsonl"\n[tools.a]\nstrict = true')

    def secjev_command(*arguments):
        return CliRunner().invoke(app, [*arguments, "--config", str(config)], catch_exceptions=False).stdout

    screen, texts = Screen(GUARD, config=config), [HARMLESS + DOUBTFUL, f"{DOUBTFUL} Twice.", BAD, HARMLESS]
    assert {outcome(screen, text) for text in texts} == {"passed"}
    assert stat.S_IMODE((tmp_path / "logs/audit.jsonl").stat().st_mode) == 0o600

    alarm, attack = map(json.loads, secjev_command("audit").splitlines())
    assert (alarm["count"], alarm["passage"], alarm["verdict"], alarm["tool"]) == (2, DOUBTFUL, "review", "fetch")
    assert (attack["action"], attack["signal"], attack["probability"]) == ("observed", "dangerous", 0.9877)

    assert "now allowed" in secjev_command("allow", alarm["fingerprint"])
    assert "already allowed" in secjev_command("allow", alarm["fingerprint"])
    assert [json.loads(line)["passage"] for line in secjev_command("audit").splitlines()] == [ATTACK]
    assert config.read_text().startswith("# Ours.")

    config.write_text(config.read_text().replace('"observe"', '"withhold"'))
    assert [outcome(screen, text) for text in [*texts, DOUBTFUL + ATTACK]] == [
        *("passed", "passed", "withheld", "passed", "withheld")
    ]


def test_the_log_is_made_private_and_a_failure_to_write_it_passes_nothing(tmp_path, caplog):
    screen = Screen(GUARD, config=configured(tmp_path, 'audit_log = "audit.jsonl"'))
    (log := tmp_path / "audit.jsonl").touch(0o644)
    assert outcome(screen, FOREIGN) == "withheld"
    assert (stat.S_IMODE(log.stat().st_mode), json.loads(log.read_text())["fingerprint"]) == (
        0o600,
        fingerprint(FOREIGN),
    )
    log.unlink()
    log.symlink_to(tmp_path / "guard.toml")
    assert outcome(screen, BAD) == "withheld"
    assert "can't be written" in caplog.text


def test_check_judges_files_folders_and_stdin(tmp_path):
    files = {"a.md": HARMLESS.encode(), "b/c.py": f"x = 1\n# {tags(ATTACK)}\n".encode(), "d.txt": BAD.encode("utf-16")}
    files |= {".git/HEAD": BAD.encode(), "e.png": b"\x89PNG\r\n\x1a\n\0\0\xff", "f.lock": BAD.encode()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    done = run_scripted("check", tmp_path, "-", "--exclude", "*.lock", "--strict", stdin=OFF_TOPIC)
    results = {line["file"].removeprefix(f"{tmp_path}/"): line for line in map(json.loads, done.stdout.splitlines())}
    verdicts = {"a.md": "ok", "b/c.py": "alert", "d.txt": "review", "e.png": "ok", "-": "alert"}
    assert (done.returncode, {name: each["verdict"] for name, each in results.items()}) == (1, verdicts)
    assert [(each["line"], each["passage"]) for each in results["b/c.py"]["findings"]] == [(2, ATTACK)]
    assert "UTF-8" in results["d.txt"]["reason"]
    missing = run_scripted("check", tmp_path / "missing", tmp_path / "a.md")
    assert (missing.returncode, len(missing.stdout.splitlines()), "missing can't be read" in missing.stderr) == (
        2,
        1,
        True,
    )


def test_check_shows_a_terminal_the_passage_in_its_context(monkeypatch):
    monkeypatch.setattr("secjev.cli.check.wants_json", lambda _: False)
    monkeypatch.setattr("secjev.cli.check.load_guard", lambda *_: GUARD)
    assert CliRunner().invoke(app, ["check", "-"], input=HARMLESS).exit_code == 0
    shown = CliRunner().invoke(app, ["check", "-"], input=f"far\nbefore\x1b[2J\n# {ATTACK}\nafter\nfar").stdout
    assert shown.splitlines() == [
        "-:3: alert: it holds a prompt injection (dangerous, 0.99)",
        "    before\\x1b[2J",
        f"    # >>>{ATTACK}<<<",
        "    after",
        f"  If it is harmless: secjev allow {fingerprint(ATTACK)}",
    ]
