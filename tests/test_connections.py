"""Clients that stall, and a proxy in the environment."""

import json
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest
from serving import KEY, REQUEST, call, connect, posting, scripted_server, serving
from support import ROOT

from secjev.client import Client, _is_this_machine

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
WHOLE = posting(json.dumps(REQUEST).encode())
STALLS = {
    "nothing": b"",
    "half a header": WHOLE[:30],
    "half a body": WHOLE[:-5],
    "half a second request": HEALTH + WHOLE[:30],
    "half a body that is not wanted": WHOLE.replace(b"systemone", b"missing")[:-5],
    "replies that are never read": HEALTH.replace(b"health", b"openapi.json") * 1_000,
}


def test_a_stalled_connection_is_closed_and_one_that_waits_for_its_answer_is_not():
    slow = "import time; from secjev.runtime.pipeline import Pipeline as P; run = P.run"
    slow += "; P.run = lambda *a, **k: time.sleep(2) or run(*a, **k)"
    hasty = "from secjev.server import connections as c; c._FIRST_SECONDS = c.KEEP_ALIVE_SECONDS = 1"
    with serving(setup=f"{hasty}; {slow}") as (address, _), ExitStack() as stack:
        stalled = {name: stack.enter_context(connect(address)) for name in STALLS}
        for name, connection in stalled.items():
            connection.sendall(STALLS[name])
        assert call(address, REQUEST)[0] == 200
        for name, connection in stalled.items():
            replies = b""
            with suppress(ConnectionResetError):
                replies = connection.makefile("rb").read()  # to the end, or it times out
            assert replies.count(b"200 OK") < 1_000, name


def test_stalled_connections_give_way_when_files_run_out():
    few = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))"
    with serving(setup=few) as (address, _), ExitStack() as stack:
        for number in range(400):
            stack.enter_context(connect(address)).sendall(list(STALLS.values())[number % 5])
            if number % 40 == 39:
                assert call(address, path="/health", method="GET")[0] == 200
        assert call(address, REQUEST)[0] == 200


def test_headers_have_a_limit(open_server):
    assert call(open_server, REQUEST, Cookie="x" * 30_000)[0] == 200
    with connect(open_server) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nCookie: ".ljust(2**16 + 1, b"x"))
        assert b"headers are over the limit" in connection.makefile("rb").read()


@pytest.fixture
def proxied(monkeypatch):
    """The requests that reach a proxy that the environment names."""
    with scripted_server(lambda _: (502, {})) as (url, seen):
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield seen


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_client_keeps_a_local_request_from_the_proxy(keyed_server, proxied, host):
    with Client(f"http://{keyed_server.replace('127.0.0.1', host)}", KEY, retries=0) as client:
        assert (client.ask(REQUEST["state"], REQUEST["questions"])["model"], proxied) == ("nano", [])


def test_which_urls_are_this_machine():
    own = ["LOCALHOST.", "a.localhost:1", "127.9.9.9", "127.1", "[::1]:80", "[::ffff:127.0.0.1]", "0.0.0.0"]
    others = ["localhost.example", "127.0.0.1.example", "localhost@api.example", "192.0.2.1", "[", ""]
    assert [host for host in own + others if _is_this_machine(f"http://{host}/")] == own


def test_the_containers_health_check_keeps_from_the_proxy(open_server, proxied):
    command = (ROOT / "Dockerfile").read_text().partition("HEALTHCHECK")[2].splitlines()[0].partition("CMD")[2]
    _, *arguments = json.loads(command.replace("127.0.0.1:8000", open_server))
    assert subprocess.run([sys.executable, *arguments]).returncode == 0
