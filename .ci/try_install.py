"""Use each part of the base install once, with the Python that runs this. Any failure raises."""

import json
import re
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path

from secjev.server.body import zstd

SECJEV = Path(sys.executable).with_name("secjev")
REQUEST = Path("examples/tool_result.json")

for arguments in (["--help"], ["serve", "--help"], ["ask", REQUEST]):
    subprocess.run([SECJEV, *arguments], stdout=subprocess.DEVNULL, check=True)
with tempfile.TemporaryDirectory() as folder:
    subprocess.run([SECJEV, "scan", "examples/auth.log", "-o", Path(folder, "found.jsonl")])  # 1 means findings
    assert Path(folder, "found.jsonl").read_text()
with subprocess.Popen([SECJEV, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
    try:
        connection = HTTPConnection(re.findall(r"http://(\S+)", server.stderr.readline())[0], timeout=60)
        connection.request("POST", "/v1/systemone", zstd.compress(REQUEST.read_bytes()), {"Content-Encoding": "zstd"})
        assert json.load(connection.getresponse())["answers"]
        for path in ("/health", "/metrics", "/openapi.json"):
            connection.request("GET", path)
            assert (response := connection.getresponse()).read() and response.status == 200, path
    finally:
        server.terminate()
    assert not (complaints := server.stderr.read()), complaints
