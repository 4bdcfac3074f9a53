"""Servers on loopback for tests: our own, one that says what it is told to, and nginx."""

import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
from support import NOUL, ROOT, SECJEV

KEY = "test-key-1"
REQUEST = {"model": "jev-latest", "state": "Open daily.", "questions": {"q": NOUL}}


@contextmanager
def serving(*options, setup=None, **environment):
    """`setup` is Python code that the server's process runs first."""
    launcher = [SECJEV[0], "-c", f"{setup}\nfrom secjev.cli.main import main; main()"] if setup else SECJEV
    clean = {name: value for name, value in os.environ.items() if name != "SECJEV_API_KEY"}
    command = [*launcher, "serve", "--port", "0", *options]
    with subprocess.Popen(command, env=clean | environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://(127\.0\.0\.1:\d+)", server.stderr.readline())[1], server
        finally:
            server.terminate()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def connect(address):
    return socket.create_connection(address.split(":"), timeout=60)


def posting(body):
    return b"POST /v1/systemone HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)


def exchange(address, body=None, path="/v1/systemone", method="POST", **headers):
    connection = http.client.HTTPConnection(address, timeout=60)
    content = json.dumps(body) if isinstance(body, dict) else body
    connection.request(method, path, content, {name.replace("_", "-"): value for name, value in headers.items()})
    response = connection.getresponse()
    assert response.getheader("x-typesafe-request-id")
    content = response.read()
    connection.close()
    return response, content


def call(*arguments, **options):
    response, content = exchange(*arguments, **options)
    return response.status, json.loads(content)


def metric(address, name):
    text = exchange(address, path="/metrics", method="GET")[1].decode()
    return float(re.search(rf"^{re.escape(name)} (\S+)", text, re.M)[1])


@contextmanager
def scripted_server(reply):
    """`reply` turns a request into a status, a body and, if it likes, headers. Yields the URL and the requests so far.

    A request has a `method`, a `path`, `headers` and its `json`. A body is bytes or JSON data.
    """
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, json=sent)
            seen.append(request)
            status, body, *headers = reply(request)
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in ({"Content-Length": len(content)} | dict(*headers)).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_POST = do_CONNECT = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()


def closed_url():
    with scripted_server(None) as (url, _):
        return url


@contextmanager
def reverse_proxy(address, folder):
    """Yields the address of an nginx in front of a server.

    It has the docs' settings under /secjev/, and nginx's defaults under /bare/. Under /down/, only the page is there.
    """
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        pytest.skip("needs nginx on the PATH")
    documented = re.search(r"```nginx\n(.*?)```", (ROOT / "docs" / "serving.md").read_text(), re.S)[1]
    with scripted_server(None) as (first, _), scripted_server(None) as (nowhere, _):
        own = first.removeprefix("http://")
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; user {folder.owner()} {folder.group()}; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary} server {{
            listen {own};
            {documented.replace("127.0.0.1:8000", address)}
            location /bare/ {{ proxy_pass http://{address}/; }}
            location /down/ {{ proxy_pass http://{address}/; }}
            location /down/v1/ {{ proxy_pass {nowhere}; }}
        }} }}""")
    with subprocess.Popen([nginx, "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as proxy:
        try:
            wait_until(lambda: (folder / "nginx.pid").exists() or proxy.poll() is not None)  # it listens by then
            assert proxy.poll() is None
            yield own
        finally:
            proxy.terminate()
