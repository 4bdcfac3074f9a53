"""Servers on loopback for tests: our own, and one that says what it is told to."""

import http.client
import json
import os
import re
import socket
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from support import NOUL, SECJEV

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
    """`reply` turns a request into a status and a body. Yields the URL and the requests so far."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            status, body = reply(seen[-1])
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def closed_url():
    with scripted_server(None) as (url, _):
        return url
