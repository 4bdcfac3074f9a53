import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import typesafe_sdk
from serving import KEY, REQUEST, call
from support import MALFORMED, NOUL, run

from secjev.server.body import zstd


@pytest.mark.parametrize("keyed", [False, True])
def test_jevcompat_passes_every_must_and_should(request, tmp_path, keyed):
    address = request.getfixturevalue("keyed_server" if keyed else "open_server")
    command = [Path(sys.executable).with_name("jevcompat"), "test", f"http://{address}", "--json", tmp_path / "r.json"]
    command += ["--key-env", "TEST_KEY"] if keyed else []
    result = subprocess.run(command, env=os.environ | {"TEST_KEY": KEY}, capture_output=True, text=True, timeout=300)
    summary = json.loads((tmp_path / "r.json").read_text())["summary"]
    assert result.returncode == 0, result.stdout
    assert (summary["MUST"]["passed"], summary["MUST"]["failed"]) == (32, 0), result.stdout
    assert (summary["SHOULD"]["passed"], summary["SHOULD"]["failed"]) == (15 if keyed else 13, 0), result.stdout


def test_the_official_sdk_works_with_zstd(keyed_server, nano):
    import httpx2

    encodings = []
    hooks = {"request": [lambda request: encodings.append(request.headers.get("content-encoding"))]}
    state = "The museum opens at nine. " * 100
    questions = {
        "n": NOUL,
        "c": {"type": "choice", "instructions": "Topic?", "criteria": {"museum": None, "sport": "games"}},
        "s": {"type": "score", "instructions": "Risk?", "criteria": ["low", "high"]},
    }
    url = f"http://{keyed_server}"
    with typesafe_sdk.TypeSafeClient(api_key=KEY, base_url=url, http_client=httpx2.Client(event_hooks=hooks)) as client:
        reply = client.system_one(state=state, questions=questions)
        assert [model.name for model in client.models.list().models] == ["nano", "jev-latest"]
    expected = nano.ask(state, questions)["answers"]
    assert encodings[0] == "zstd"
    assert reply.request_id
    assert reply.answers["n"].noul == expected["n"]["noul"]
    assert reply.answers["c"].probabilities == expected["c"]["probabilities"]
    assert reply.answers["s"].score == expected["s"]["score"]
    with pytest.raises(typesafe_sdk.TypeSafeAuthenticationError):
        typesafe_sdk.TypeSafeClient(api_key="wrong", base_url=url).system_one(state="x", questions=questions)


@pytest.mark.parametrize(("question", "words"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_question_gets_4xx(open_server, question, words):
    status, reply = call(open_server, REQUEST | {"questions": {"broken": question}})
    if status == 422:
        assert reply["detail"][0]["loc"][:3] == ["body", "questions", "broken"]
        assert words.removeprefix("criteria: ") in reply["detail"][0]["msg"]
    else:
        assert (status, reply["detail"]["error_type"]) == (400, "max_tokens_exceeded")
        assert "questions.broken" in reply["detail"]["message"]


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (zstd.compress(b'{"state": "x", ') + zstd.compress(b'"questions": {"q": {"type": "noul"}}}'), {}, 200),
        (zstd.compress(json.dumps(REQUEST).encode())[:-4], {}, 400),
        (b"not zstd", {}, 400),
        (zstd.compress(b" " * 2**26), {}, 413),
        (b"{}", {"Content_Encoding": "br"}, 415),
        (b"{}", {"Content_Length": str(2**30)}, 413),
        (b"--x", {"Content_Type": "multipart/form-data; boundary=x"}, 415),
        (zstd.compress(b"[" * 100_000), {}, 422),
    ],
    ids=["two frames", "cut short", "not zstd", "bomb", "brotli", "too long", "multipart", "too deep"],
)
def test_bodies(open_server, body, headers, status):
    assert call(open_server, body, **{"Content_Encoding": "zstd"} | headers)[0] == status


def test_other_routes_and_models_get_errors_in_the_protocols_shape(open_server):
    assert call(open_server, REQUEST, path="/v1/systemone/")[1]["detail"]["error_type"] == "not_found_error"
    assert call(open_server, method="GET")[0] == 405
    status, reply = call(open_server, REQUEST | {"model": "secjev-4b"})
    assert status == 400
    assert "'nano'" in reply["detail"]["message"]


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", f"Basic {KEY}", "Bearer \xe9"])
def test_every_route_needs_the_key(keyed_server, header):
    assert call(keyed_server, REQUEST, Authorization=header)[0] == 401
    assert call(keyed_server, path="/v1/models", method="GET", Authorization=header)[0] == 401


def test_inference_leaves_the_event_loop_free(open_server):
    with ThreadPoolExecutor(1) as pool:
        questions = {str(n): {"type": "noul", "instructions": "word " * 200} for n in range(8)}
        slow = pool.submit(call, open_server, {"state": "word " * 8000, "questions": questions})
        answered = 0
        while not slow.done():
            answered += call(open_server, path="/v1/models", method="GET")[0] == 200
            time.sleep(0.002)
    assert slow.result()[0] == 200
    assert answered > 5


def test_serving_refuses_unsafe_or_impossible_settings(open_server):
    clean = {name: value for name, value in os.environ.items() if name != "SECJEV_API_KEY"}
    for arguments, environment, words in (
        (["--host", "0.0.0.0"], {}, "SECJEV_API_KEY"),
        ([], {"SECJEV_API_KEY": ""}, "is empty"),
        (["--port", open_server.partition(":")[2]], {}, "can't listen"),
    ):
        result = run("serve", *arguments, env=clean | environment)
        assert result.returncode == 2
        assert words in result.stderr
