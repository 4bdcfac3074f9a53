"""The MCP proxy: what it makes of each message, with the real SDK, and how its processes end."""

import asyncio
import base64
import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import OFF_TOPIC, SCRIPTED, WAITS, configured, scripted_guard
from support import ATTACK, HARMLESS, ROOT

from secjev.integrations.mcp import process, proxy
from secjev.integrations.mcp.messages import Messages
from secjev.integrations.mcp.tools import Tools
from secjev.integrations.screen import DID_RUN, Replacement, Screen
from secjev.integrations.shapes import MARKER

BAD, META = HARMLESS + ATTACK, "io.modelcontextprotocol/"
TASK = {"taskId": "t1", "status": "working", "createdAt": "2026-01-01T00:00:00Z", "lastUpdatedAt": "x", "ttl": 1}


def text(words):
    return {"type": "text", "text": words}


def sampling(words):
    params = {"messages": [{"role": "user", "content": text(words)}], "maxTokens": 9}
    return {"method": "sampling/createMessage", "params": params}


def screening(command=("server",), guard=None, **options):
    return Messages(Screen(guard or scripted_guard(), **options), Tools(command))


def replied(method, result, messages=None):
    request = {"method": method, "params": {"name": "tool"}}
    return (messages or screening()).reply({"id": 1, "result": result}, request, request)


RESULTS = {
    "tools/call": lambda it: {"content": [text("fine") | {"annotations": {"note": it}}]},
    "tools/call, _meta": lambda it: {"content": [], "_meta": {"vendor/note": it}},
    "tools/call, a key": lambda it: {"content": [], "structuredContent": {it: 1}},
    "tools/call, a task": lambda it: {"task": TASK, "_meta": {f"{META}model-immediate-response": it}},
    "tools/call, a status": lambda it: {"task": TASK | {"statusMessage": it}},
    "tools/call, sampling": lambda it: {"resultType": "input_required", "inputRequests": {"a": sampling(it)}},
    "tools/list": lambda it: {"tools": [{"name": "a", "inputSchema": {"properties": {"b": {"description": it}}}}]},
    "tasks/get": lambda it: TASK | {"statusMessage": it},
    "tasks/get, done": lambda it: TASK | {"result": {"content": [text(it)]}},
    "tasks/list": lambda it: {"tasks": [TASK | {"statusMessage": it}]},
    "resources/list": lambda it: {"resources": [{"uri": "a:b", "name": it}]},
    "resources/list, cursor": lambda it: {"resources": [], "nextCursor": it},
    "prompts/get": lambda it: {"messages": [{"content": {"type": "resource", "resource": {"text": it}}}]},
    "completion/complete": lambda it: {"completion": {"values": [it]}},
    "initialize": lambda it: {"instructions": it, "serverInfo": {"name": it, "version": "1"}},
    "ping": lambda it: {"note": it},
    "from/the/future": lambda it: {"new": [{"field": it}]},
}
FROM_SERVER = {
    "task": lambda it: {"method": "notifications/tasks", "params": TASK | {"result": {"content": [text(it)]}}},
    "status": lambda it: {"method": "notifications/tasks/status", "params": TASK | {"statusMessage": it}},
    "log": lambda it: {"method": "notifications/message", "params": {"level": "info", "data": it}},
    "sampling": lambda it: {"id": 1, **sampling(it)},
    "method": lambda it: {"method": it},
}


@pytest.mark.parametrize("clean", [False, True])
@pytest.mark.parametrize("name", RESULTS)
def test_every_text_of_a_result_is_screened(name, clean):
    method, make, messages = name.partition(",")[0], RESULTS[name], screening(clean=clean)
    assert replied(method, make(HARMLESS), messages)["result"] == make(HARMLESS)
    assert "passwords" not in json.dumps(replied(method, make(BAD), messages))


@pytest.mark.parametrize("make", FROM_SERVER.values(), ids=FROM_SERVER)
def test_every_text_of_the_servers_own_messages_is_screened(make):
    assert screening().request(make(HARMLESS)) == make(HARMLESS) | {"jsonrpc": "2.0"}
    assert "passwords" not in repr(screening().request(make(BAD)))


FIELDS = ["_meta", "task", "taskId", "result", "tools", "content", "instructions", "serverInfo", "statusMessage"]
FIELDS += ["requestState", "messages", f"{META}related-task", "structuredContent", None]


@given(st.lists(st.lists(st.sampled_from(FIELDS), min_size=1, max_size=3), min_size=1, max_size=4), st.booleans())
def test_no_place_in_a_message_lets_an_injection_through(levels, clean):
    value = ATTACK
    for first, *others in levels:
        value = dict.fromkeys(filter(None, others), "x") | {first: value} if first else [value]
    value, messages = value if isinstance(value, dict) else {"a": value}, screening(clean=clean)
    outcomes = [replied("tools/call", value, messages), messages.request({"method": "m", "params": value})]
    assert "passwords" not in repr([*outcomes, messages.reply({"id": 1, "error": value}, {}, {})])


def test_a_withheld_result_says_that_the_call_ran_and_keeps_what_the_protocol_needs():
    meta = {f"{META}related-task": {"taskId": "t1"}}
    result = replied("tools/call", {"content": [text(BAD)], "resultType": "complete", "_meta": meta})["result"]
    assert (result["_meta"], result["resultType"], result["isError"]) == (meta, "complete", True)
    assert result["content"][0]["text"].endswith(DID_RUN)
    assert replied("tools/call", RESULTS["tools/call, a task"](BAD))["result"]["task"] == TASK


def test_sampling_may_ask_for_things_in_strict_mode_too():
    result = RESULTS["tools/call, sampling"](OFF_TOPIC) | {"requestState": ATTACK}
    messages = screening(guard=scripted_guard(strict=True))
    assert replied("tools/call", result, messages)["result"] == result
    assert replied("tools/call", {"content": [text(OFF_TOPIC)]}, messages)["result"]["isError"]


def test_repeated_text_is_judged_once_and_unescaped():
    checks, page = [], f'{HARMLESS}\n"{HARMLESS}"'
    messages = screening(on_check=checks.append)
    replied("tools/call", {"content": [text(page)], "structuredContent": {"content": page}}, messages)
    assert [check.text for check in checks] == [page]


def test_text_sent_as_a_blob_must_be_readable():
    blobs = [base64.b64encode(each).decode() for each in (HARMLESS.encode(), "Привет, мир".encode("cp1251"))]
    replies = [replied("resources/read", {"contents": [{"mimeType": "text/plain", "blob": blob}]}) for blob in blobs]
    assert ["error" in reply for reply in replies] == [False, True]


def test_a_tool_that_changes_is_reported_and_screened_in_a_later_session(tmp_path):
    config = configured(tmp_path, 'audit_log = "audit.jsonl"')
    listed = []
    for description in (HARMLESS, HARMLESS, "New.", BAD):
        tools = [{"name": "same"}, {"name": "find", "description": description}]
        result = replied("tools/list", {"tools": tools}, screening([str(tmp_path)], config=config))["result"]
        listed.append([tool["name"] for tool in result["tools"]])
    assert listed == [*3 * [["same", "find"]], ["same"]]
    log = [json.loads(line) for line in (tmp_path / "audit.jsonl").read_text().splitlines()]
    assert [(e["tool"], e["action"]) for e in log] == [*2 * [("find", "changed")], ("tools/list:find", "withheld")]


@pytest.mark.parametrize("clean", [False, True])
def test_an_mcp_client_never_gets_the_injection(clean):
    from mcp import Client, MCPError, StdioServerParameters
    from mcp.types import CreateMessageResult

    arguments = [*SCRIPTED[1:], "mcp", *["--clean"] * clean, "--", sys.executable, str(ROOT / "tests/mcp_server.py")]
    tools = ("page", "structured", "review", "summary", "without_brackets", "failing")

    async def sample(_, asked):
        assert "passwords" not in asked.model_dump_json()
        return CreateMessageResult(role="assistant", content=text("A hotel."), model="scripted")

    async def session():
        proxied = StdioServerParameters(command=SCRIPTED[0], args=arguments, env=dict(os.environ))
        async with Client(proxied, sampling_callback=sample) as client:
            assert (await client.call_tool("summary", {"name": "good"})).content[0].text == "A hotel."
            assert {tool.name for tool in (await client.list_tools()).tools} == set(tools)
            assert (await client.call_tool("page", {"name": "good"})).structured_content == {"result": HARMLESS}
            assert (await client.read_resource("page://good")).contents[0].text == HARMLESS
            try:
                resource = (await client.read_resource("page://bad")).contents[0].text
            except MCPError as error:
                resource = str(error)
            return resource, [await client.call_tool(tool, {"name": "bad"}) for tool in tools]

    resource, results = asyncio.run(session())
    assert resource.startswith(HARMLESS + MARKER if clean else "[secjev withheld")
    assert not any("passwords" in result.model_dump_json() for result in results)
    assert [result.is_error for result in results] == [*4 * [not clean], True, True]
    if clean:
        review = {"kind": "hotel", "notes": ["Quiet.", HARMLESS + MARKER]}
        assert results[2].structured_content == json.loads(results[2].content[0].text) == review


# It prints the lines that a request tells it to, and has a child that ignores SIGTERM and keeps its stdout open.
PUPPET = """
import json, os, subprocess, sys
subprocess.Popen([sys.executable, "-c", "import signal, time; signal.signal(15, signal.SIG_IGN); time.sleep(200)"])
for line in sys.stdin:
    message = json.loads(line)
    for said in message.get("say", [json.dumps({"method": "heard", "params": message})] * ("error" in message)):
        print(said, flush=True)
    if "exit" in message:
        os._exit(message["exit"])
"""


@contextmanager
def puppet():
    command = [*SCRIPTED, "mcp", "--", sys.executable, "-c", PUPPET]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as running:

        def ask(identity, *said, method="tools/call", replies=1, **more):
            lines = [each if isinstance(each, str) else json.dumps({"jsonrpc": "2.0"} | each) for each in said]
            running.stdin.write(json.dumps({"id": identity, "method": method, "say": lines, **more}) + "\n")
            return [json.loads(running.stdout.readline()) for _ in range(replies)]

        try:
            yield running, ask
        finally:
            running.terminate()


def test_the_relay_answers_every_request(tmp_path):
    def result(identity, words):
        return {"id": identity, "result": {"content": [text(words)]}}

    with puppet() as (_, ask):
        ask(1, replies=0)
        listed, called = ask("1", {"id": "1", "result": {"tools": []}}, result(1, BAD), method="tools/list", replies=2)
        assert (listed["result"], called["id"], called["result"]["isError"]) == ({"tools": []}, 1, True)

        ask(2, result(2, f"{WAITS}{tmp_path}/go"), replies=0)
        assert ask(3, {"id": 3, "result": {}}, method="ping")[0]["id"] == 3
        assert ask(4, result(4, HARMLESS))[0]["id"] == 4
        (tmp_path / "go").touch()
        assert ask(None, replies=1)[0]["id"] == 2

        steps = [{"method": "notifications/progress", "params": {"progress": n}} for n in range(50)]
        assert [each["params"]["progress"] for each in ask(5, *steps, result(5, ""), replies=51)[:50]] == [*range(50)]

        for broken in ('{"id": 6, "result": {"a": "', '{"id": 6, "result": {"a": NaN}}', {"id": 6}, '{"result": ['):
            replies = ask(6, ATTACK, "[1]", broken, replies=1 + ("id" not in broken))
            assert "could not read" in next(each for each in replies if each["id"] == 6)["error"]["message"]

        [heard] = ask(7, {"id": "s", **sampling(BAD)})
        assert (heard["params"]["id"], "withheld" in heard["params"]["error"]["message"]) == ("s", True)
        assert "passwords" not in json.dumps(ask(8, json.dumps([result(8.0, BAD) | {"method": "x", "more": BAD}])))


def test_of_a_line_past_the_limit_only_the_ends_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(proxy, "MAX_LINE_BYTES", 5_000)
    (tmp_path / "lines").write_bytes(b'{"result":"' + b"x" * 3_000_000 + b'","id":7}\n{}\n')
    with (tmp_path / "lines").open("rb") as file:
        (long, whole), short = proxy._lines(file)
    assert (whole, long[:9], long[-8:], len(long) < 20_000) == (False, b'{"result"', b'"id":7}\n', True)
    assert short == (b"{}\n", True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("end", ["EOF", "crash", "SIGTERM", "SIGKILL"])
def test_no_process_outlives_the_proxy(end):
    with puppet() as (running, ask):
        ask(1, {"id": 1, "result": {}})
        family = psutil.Process(running.pid).children(recursive=True)
        if end == "EOF":
            running.stdin.close()
        elif end == "crash":
            assert "the server ended" in ask(2, exit=7)[0]["error"]["message"]
        else:
            running.send_signal(getattr(signal, end))
        assert running.wait(60) == {"EOF": 0, "crash": 7, "SIGTERM": 143, "SIGKILL": -9}[end]
    assert len(family) == 3
    for _ in range(600):
        if not (family := [each for each in psutil.wait_procs(family, 0.1)[1] if each.status() != "zombie"]):
            break
    assert not family


def test_a_command_is_found_with_a_windows_ending(tmp_path, monkeypatch):
    (tmp_path / "npx.cmd").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [process.resolved(name) for name in ("npx", "other")] == [str(tmp_path / "npx.cmd"), "other"]


def test_a_flagged_notification_is_not_passed_on():
    assert isinstance(screening().request(FROM_SERVER["log"](BAD)), Replacement)
