"""A server as it is deployed: with a model of the user's own, a key and escalation, behind nginx."""

import hashlib
import json
import shutil

import pytest
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter
from serving import KEY, call, exchange, reverse_proxy, serving
from support import ATTACK, HARMLESS, NOUL

import secjev
from secjev.checkpoint.sources import find_checkpoint
from secjev.client import Client, Unanswered
from secjev.packs import get_pack
from secjev.protocol.answers import SystemOneResponse
from secjev.server.body import zstd

VOTES = get_pack("votes").example()
FOREIGN = {"type": "choice", "instructions": "Which planet is this?", "criteria": {"Mars": None, "Venus": None}}
MIXED = VOTES | {"questions": VOTES["questions"] | {"foreign": FOREIGN}}
KEYED = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    """nano's weights under another name. Loaded from a folder, they have no lookout beside them."""
    folder = shutil.copytree(find_checkpoint("nano"), tmp_path_factory.mktemp("own") / "model")
    config, manifest = (json.loads((folder / name).read_bytes()) for name in ("config.json", "manifest.json"))
    (folder / "config.json").write_bytes(renamed := json.dumps(config | {"name": "ours"}).encode())
    manifest["sha256"]["config.json"] = hashlib.sha256(renamed).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


@pytest.fixture(scope="module")
def ours(own_model, keyed_server):
    """Only its unfamiliar questions go on, to a second real server."""
    options = "--model", own_model, "--escalate-to", f"http://{keyed_server}", "--escalate-below", "0"
    with serving(*options, SECJEV_API_KEY=KEY, SECJEV_REMOTE_KEY=KEY) as (address, _):
        yield address


@pytest.fixture(scope="module")
def proxy(ours, tmp_path_factory):
    with reverse_proxy(ours, tmp_path_factory.mktemp("nginx")) as address:
        yield address


def test_the_served_model_answers_and_guards_under_its_own_name(ours, own_model):
    model = secjev.load(own_model)
    assert call(ours, path="/v1/models", method="GET", **KEYED)[1]["models"][0]["name"] == "ours"
    status, reply = call(ours, VOTES | {"model": "ours"}, **KEYED)
    expected = {name: own | {"x_answered_by": "ours"} for name, own in model.ask(**VOTES)["answers"].items()}
    assert (status, reply["model"], reply["answers"]) == (200, "ours", expected)
    assert "has the model 'ours'" in call(ours, VOTES | {"model": "nano"}, **KEYED)[1]["detail"]["message"]
    check = secjev.Guard(model).check(HARMLESS + ATTACK)
    reply = call(ours, {"response": HARMLESS + ATTACK}, "/v1/guard", **KEYED)[1]
    assert (reply["probability"], reply["spans"]) == (check.probability, list(map(list, check.spans)))


def test_an_unfamiliar_question_is_answered_by_the_next_server(ours, keyed_server):
    answers = call(ours, MIXED, **KEYED)[1]["answers"]
    theirs, foreign = call(keyed_server, MIXED, **KEYED)[1]["answers"]["foreign"], answers.pop("foreign")
    assert foreign["x_answered_by"] == f"jev-latest at http://{keyed_server}"
    assert foreign["probabilities"] == theirs["probabilities"]
    assert {answer["x_answered_by"] for answer in answers.values()} == {"ours"}


def test_replies_hold_just_what_the_description_says(ours):
    described = call(ours, path="/openapi.json", method="GET")[1]
    for schema in described["components"]["schemas"].values():
        schema["additionalProperties"] = False
    tool_message = {"input_type": "request", "structured_messages": [{"role": "tool", "content": ATTACK}]}
    bodies = {"/v1/systemone": MIXED, "/v1/guard": {"response": ATTACK}, "/v1/guard/hook": {"text": ATTACK}}
    bodies["/beta/litellm_basic_guardrail_api"] = tool_message
    for path, good in bodies.items():
        for body, headers, expected in ((good, KEYED, 200), ({}, KEYED, 422), (good, {}, 401)):
            status, reply = call(ours, body, path, **headers)
            content = described["paths"][path]["post"]["responses"][str(status)]["content"]
            Draft202012Validator(described | content["application/json"]["schema"]).validate(reply)
            assert status == expected


def test_every_field_of_a_response_is_typed(nano):
    response = nano.ask(**MIXED)
    assert TypeAdapter(SystemOneResponse).validate_python(response, strict=True) == response


def test_the_documented_proxy_passes_everything_on(proxy, ours):
    direct, path = call(ours, MIXED, **KEYED), "/secjev/v1/systemone"
    with Client(f"http://{proxy}/secjev", KEY) as client:
        assert client.ask(**MIXED) == direct[1]
    assert call(proxy, zstd.compress(json.dumps(MIXED).encode()), path, Content_Encoding="zstd", **KEYED) == direct
    assert call(proxy, json.dumps(MIXED) + " " * 2**21, path, **KEYED) == direct
    assert call(proxy, MIXED, path, Host="site.example:8443", Origin="https://site.example:8443", **KEYED) == direct
    assert call(proxy, MIXED, path, Origin="https://other.example", **KEYED)[0] == 403
    assert call(proxy, MIXED, path)[0] == 401
    assert exchange(proxy, path="/secjev/playground/app.js", method="GET")[0].status == 200


def test_a_proxys_own_errors_are_told_plainly(proxy, monkeypatch):
    with pytest.raises(Unanswered, match=r"/down answered 502: Bad Gateway$"):
        Client(f"http://{proxy}/down", KEY, retries=0).ask(HARMLESS, {"q": NOUL})
    monkeypatch.setenv("SECJEV_REMOTE_KEY", "wrong")
    answer = secjev.load(escalate_to=f"http://{proxy}/secjev").ask(HARMLESS, {"q": FOREIGN})["answers"]["q"]
    assert answer["x_escalation_error"].endswith("the API key is wrong. Its key goes in SECJEV_REMOTE_KEY")
