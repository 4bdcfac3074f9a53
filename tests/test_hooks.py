"""Coding agents' hooks. The shapes are those of each agent's SDK types, schema or source, as docs/hooks.md lists."""

import json
import os
import subprocess
import sys

import pytest
from scripted import BREAKS, WAITS, configured, scripted_guard
from serving import KEY, closed_url, metric, scripted_server
from support import ATTACK, HARMLESS, SECJEV

from secjev.integrations import hooks, remote, screen
from secjev.integrations.shapes import MARKER

BAD = HARMLESS + ATTACK
NOTICE = f"[secjev withheld this result: it holds a prompt injection.] {screen.DID_RUN}"
HUNK = {"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1}

# What each of Claude Code's tools gives for a text. `type`, `mode` and `status` must keep their values.
CLAUDE = {
    "Read": lambda it: {
        "type": "text",
        "file": {"filePath": "/a/b.py", "content": it, "numLines": 1, "startLine": 1, "totalLines": 1},
    },
    "Bash": lambda it: {"stdout": "", "stderr": it, "interrupted": False},
    "Grep": lambda it: {"mode": "content", "numFiles": 1, "filenames": [], "content": it},
    "Glob": lambda it: {"durationMs": 3, "numFiles": 2, "filenames": ["/a/b.py", it], "truncated": False},
    "WebFetch": lambda it: {"bytes": 9, "code": 200, "codeText": "OK", "result": it, "durationMs": 1, "url": "a:b"},
    "WebSearch": lambda it: {
        "query": "A b",
        "results": [{"tool_use_id": "T1", "content": [{"title": it, "url": "a:b"}]}],
        "durationSeconds": 1,
    },
    "Write": lambda it: {
        "type": "update",
        "filePath": "/a",
        "content": "A",
        "structuredPatch": [HUNK | {"lines": [it]}],
    },
    "Agent": lambda it: {"status": "completed", "content": [{"type": "text", "text": it}], "prompt": "Look."},
    "mcp__web__fetch": lambda it: [{"type": "text", "text": it}],
    "mcp__web__search": lambda it: it,
}


@pytest.fixture(autouse=True)
def _scripted(monkeypatch):
    for module in (screen, remote):
        monkeypatch.setattr(module, "shared_guard", lambda _: scripted_guard())


def reply(agent, name, tool="Bash", clean=False, config=None, **fields):
    event = {"hook_event_name": name, "session_id": "s", "tool_name": tool, "tool_input": {}, **fields}
    return hooks.reply_to(agent, json.dumps(event).encode(), config, clean)


def fits(new, old, key=None):
    if isinstance(old, dict):
        return new.keys() == old.keys() and all(fits(new[key], old[key], key) for key in old)
    if isinstance(old, list):
        return isinstance(new, list) and all(fits(item, old[-1]) for item in new)
    return new == old if key in ("type", "mode", "status") else type(new) is type(old)


@pytest.mark.parametrize("tool", CLAUDE)
def test_claude_code_gets_an_output_in_the_tools_own_shape(tool):
    def updated(text, clean=False):
        whole = reply("claude-code", "PostToolUse", tool, clean, tool_response=CLAUDE[tool](text))
        assert whole.keys() == {"hookSpecificOutput", "systemMessage"}
        assert whole["hookSpecificOutput"]["hookEventName"] == "PostToolUse"
        assert "passwords" not in json.dumps(whole)
        return whole["hookSpecificOutput"]["updatedToolOutput"]

    assert reply("claude-code", "PostToolUse", tool, tool_response=CLAUDE[tool](HARMLESS)) == {}
    assert updated(BAD, clean=True) == CLAUDE[tool](HARMLESS + MARKER)
    assert NOTICE in json.dumps(updated(BAD))
    assert fits(updated(BAD), CLAUDE[tool](BAD))
    assert fits(updated(BAD + BREAKS), CLAUDE[tool](BAD))


def test_claude_code_is_stopped_where_its_output_cannot_be_replaced():
    assert reply("claude-code", "PostToolUseFailure", error=HARMLESS) == {}
    stopped = reply("claude-code", "PostToolUseFailure", error=BAD)
    assert (stopped["continue"], stopped["hookSpecificOutput"]["hookEventName"]) == (False, "PostToolUseFailure")


def test_codex_gets_a_block_whose_reason_is_the_new_output():
    assert reply("codex", "PostToolUse", tool_response=HARMLESS) == {}
    assert reply("codex", "PostToolUse", tool_response=BAD) == {"decision": "block", "reason": NOTICE}
    assert reply("codex", "PostToolUse", clean=True, tool_response=BAD)["reason"].endswith(f"\n{HARMLESS}{MARKER}")


def test_cursor_is_denied_a_file_given_another_mcp_result_and_warned_of_the_rest():
    def result(text):
        return {"content": [{"type": "text", "text": text}], "isError": False}

    assert reply("cursor", "beforeReadFile", content=HARMLESS) == {"permission": "allow"}
    assert reply("cursor", "beforeReadFile", content=BAD)["permission"] == "deny"
    for clean, expected in ((False, {"content": result(NOTICE)["content"]}), (True, result(HARMLESS + MARKER))):
        sent = reply("cursor", "postToolUse", "MCP:fetch", clean, tool_output=json.dumps(result(BAD)))
        assert sent == {"updated_mcp_tool_output": expected}
    assert reply("cursor", "postToolUse", "Shell", tool_output=json.dumps({"output": BAD})).keys() == {
        "additional_context"
    }


@pytest.mark.parametrize(
    "sent", [b"", b"[", b"[]", b'{"hook_event_name": "Stop"}', b'{"hook_event_name": "PostToolUse"}']
)
def test_what_is_no_event_passes_nothing(sent):
    assert hooks.reply_to("claude-code", sent)["continue"] is False
    assert hooks.reply_to("codex", sent)["decision"] == "block"
    assert hooks.reply_to("cursor", sent).keys() >= {"permission", "updated_mcp_tool_output"}


def test_a_broken_configuration_or_a_slow_check_withholds(tmp_path, monkeypatch):
    assert (
        "mode must be"
        in reply("codex", "PostToolUse", config=configured(tmp_path, 'mode = "x"'), tool_response="")["reason"]
    )
    monkeypatch.setattr(hooks, "_SECONDS", 0.01)
    assert "seconds" in reply("codex", "PostToolUse", tool_response=f"{WAITS}{tmp_path}/go")["reason"]
    (tmp_path / "go").touch()


def test_a_server_that_gives_no_check_is_done_without(tmp_path):
    with scripted_server(lambda _: (200, {"verdict": "ok"})) as (url, _):
        for server in (url, closed_url()):
            config = configured(tmp_path, f'server = "{server}"')
            assert reply("codex", "PostToolUse", config=config, tool_response=BAD)["reason"] == NOTICE


def test_with_a_server_the_hook_loads_no_heavy_library(tmp_path, keyed_server, open_server):
    before = metric(open_server, alerts := 'secjev_guard_verdicts_total{verdict="alert"}')
    for server in (open_server, keyed_server):
        config = configured(tmp_path, f'server = "http://{server}"')
        command = [sys.executable, "-X", "importtime", *SECJEV[1:], "hook", "codex", "--config", str(config)]
        event = json.dumps({"hook_event_name": "PostToolUse", "tool_name": "Bash", "tool_response": BAD})
        hook = subprocess.run(
            command, input=event, capture_output=True, text=True, env=os.environ | {"SECJEV_API_KEY": KEY}
        )
        assert (hook.returncode, json.loads(hook.stdout)["reason"]) == (0, NOTICE)
        imported = {line.rpartition("|")[2].strip() for line in hook.stderr.splitlines()}
        assert "json" in imported
        assert not imported & {"numpy", "onnxruntime", "pydantic", "typer", "asyncio"}
    assert metric(open_server, alerts) == before + 1
