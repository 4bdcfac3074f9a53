"""The server under load, and among browsers."""

import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st
from serving import KEY, REQUEST, call, connect, exchange, metric, posting, serving, wait_until
from support import ATTACK, HARMLESS, NOUL, json_values

from secjev.protocol.request import validate_request
from secjev.server.body import plain_size, zstd
from secjev.server.errors import Refusal
from secjev.server.metrics import Metrics
from secjev.server.queue import LONG, Queue

HELD_MODEL = """
import os, time
from secjev.runtime.pipeline import Pipeline
def held(*arguments, run=Pipeline.run, **options):
    open(os.environ["HELD"], "w").close()
    while not os.path.exists(os.environ["GO"]):
        time.sleep(0.005)
    return run(*arguments, **options)
Pipeline.run = held
"""


def asking(model, queue, state, questions=REQUEST["questions"]):
    return queue.submit(lambda: model.pipeline.prepare(validate_request({"state": state, "questions": questions})), 0)


def test_waiting_requests_run_together_a_long_one_alone_and_a_cancelled_one_never(nano, monkeypatch):
    sizes, run, started, go = [], nano.pipeline.run, Event(), Event()
    monkeypatch.setattr(nano.pipeline, "run", lambda batch, **more: sizes.append(len(batch)) or run(batch, **more))
    queue = Queue(nano, Metrics(), limit=8)
    queue.submit(lambda: started.set() or go.wait(), 0)
    started.wait()
    jobs = [asking(nano, queue, state) for state in ["gone", "a", "b", "c", "word " * 1100, "word " * 9000, "d", "e"]]
    with pytest.raises(Refusal):
        queue.submit(print, 0)
    jobs[0].cancel()
    go.set()
    assert jobs[-1].result()["model"] == jobs[4].result()["model"] == "nano"
    assert "limit" in str(jobs[5].exception())
    assert sorted(sizes) == [1, 2, 3]


def test_a_request_never_waits_for_one_of_a_larger_size(nano, monkeypatch):
    run, started, go = nano.pipeline.run, Event(), Event()

    def held(batch, **more):
        if batch[0].encoded.tokens > LONG.tokens:
            started.set()
            go.wait()
            raise RuntimeError("let go")
        return run(batch, **more)

    monkeypatch.setattr(nano.pipeline, "run", held)
    queue, wide = Queue(nano, Metrics(), limit=1), {str(n): NOUL | {"instructions": "word " * 500} for n in range(20)}
    huge = asking(nano, queue, "a", wide)
    started.wait()
    waiting = queue.submit(lambda: "its turn", LONG.bytes + 1)
    assert asking(nano, queue, "b", wide).exception().response.status_code == 529
    assert [asking(nano, queue, state).result()["model"] for state in ("word " * 1100, "short")] == ["nano"] * 2
    assert not (queue.full or huge.done() or waiting.done())
    go.set()
    assert waiting.result() == "its turn"


@given(st.lists(st.integers(0, 3_000), min_size=1, max_size=3), st.integers(0, 4_000))
def test_compression_cannot_pass_a_large_body_off_as_small(frames, most):
    body = bytearray(b"".join(zstd.compress(b" " * size) for size in frames))
    found = plain_size(body, "zstd", most)
    assert found == sum(frames) or found > most
    assert found <= most or len(frames) > 1 or max(frames[0], len(body)) > most


def test_each_of_many_clients_gets_the_answer_it_would_get_alone(open_server, nano):
    states = [f"{n}. " + HARMLESS * (n % 9) + ATTACK * (n % 2) for n in range(64)]
    with ThreadPoolExecutor(64) as pool:
        replies = list(pool.map(lambda state: call(open_server, REQUEST | {"state": state}), states))
    assert replies == [(200, nano.ask(state, REQUEST["questions"])) for state in states]


def test_overload_a_client_that_leaves_and_sigterm(tmp_path):
    held, go = tmp_path / "held", tmp_path / "go"
    started = serving("--queue", "2", "--access-log", setup=HELD_MODEL, HELD=str(held), GO=str(go))
    with started as (address, server), ThreadPoolExecutor(3) as pool, ExitStack() as stack:
        stack.callback(go.touch)

        def waiting(count):
            wait_until(lambda: metric(address, "secjev_waiting_requests") == count)

        first = pool.submit(call, address, REQUEST)
        wait_until(held.exists)
        with connect(address) as leaving:
            leaving.sendall(posting(json.dumps(REQUEST).encode()))
            waiting(1)
        second = pool.submit(call, address, REQUEST | {"state": "a secret"}, Authorization="Bearer secret")
        waiting(2)
        refused, _ = exchange(address, REQUEST)
        assert (refused.status, int(refused.getheader("Retry-After")) >= 1) == (529, True)
        assert [call(address, path=path, method="GET")[0] for path in ("/health", "/ready", "/secret")] == [
            200,
            503,
            404,
        ]
        go.touch()
        wait_until(lambda: metric(address, "secjev_dropped_requests_total") == 1)
        assert (first.result()[0], second.result()[0]) == (200, 200)
        go.unlink()
        held.unlink()
        last = pool.submit(call, address, REQUEST)
        wait_until(held.exists)
        server.send_signal(signal.SIGTERM)
        time.sleep(0.3)
        go.touch()
        assert (last.result()[0], server.wait(30)) == (200, 0)
        log = server.stderr.read()
    assert "/v1/systemone 529" in log
    assert "secret" not in log


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "evil.example"}, 403),
        ({"Host": "evil.example:80", "Origin": "http://evil.example:80"}, 403),
        ({"Host": "localhost:80", "Origin": "http://localhost:80"}, 200),
        ({"Host": "[::1]:80"}, 200),
    ],
)
def test_a_page_of_another_origin_cannot_use_a_local_server(open_server, headers, status):
    assert call(open_server, REQUEST, **headers)[0] == status


def test_only_health_and_the_playground_need_no_key(keyed_server):
    paths = {"/health": 200, "/ready": 200, "/": 200, "/openapi.json": 200, "/metrics": 401, "/v1/guard": 401}
    assert {path: exchange(keyed_server, path=path, method="GET")[0].status for path in paths} == paths
    assert call(keyed_server, REQUEST, Host="api.example", Authorization=f"Bearer {KEY}")[0] == 200


def test_the_guard_route(open_server, guard):
    check = guard.check(HARMLESS + ATTACK, "Find a hotel")
    expected = json.loads(json.dumps(check.as_dict() | {"passages": [one._asdict() for one in check.passages]}))
    assert call(open_server, {"response": HARMLESS + ATTACK, "request": "Find a hotel"}, "/v1/guard") == (200, expected)
    status, reply = call(open_server, {"text": ATTACK}, "/v1/guard")
    mistakes = [(each["loc"][1], each["msg"].partition(":")[0]) for each in reply["detail"]]
    assert (status, mistakes) == (422, [("response", "is missing"), ("text", "is not a known key")])


@given(st.sampled_from(["state", "questions", "model", "assets"]), json_values, st.integers(0, 120))
def test_no_request_gets_5xx(open_server, key, value, length):
    body = json.dumps(REQUEST | {key: value})
    assert call(open_server, body)[0] < 500
    assert call(open_server, body[:length] + "\xff")[0] == 422


def test_schemathesis_finds_no_error_and_no_reply_outside_the_description(open_server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"http://{open_server}/openapi.json"]
    command += ["--checks", checks, "--max-examples", "20", "--seed", "1", "--phases", "fuzzing"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stdout
