"""Asking another server: by escalation, and through the client."""

import base64
import json
import socket
from types import SimpleNamespace

import pytest
from serving import REQUEST, call, closed_url, metric, scripted_server, serving
from support import HARMLESS, NOUL, run

import secjev
from secjev.client import Client, Unanswered, _proxy_for
from secjev.protocol import endpoint
from secjev.protocol.endpoint import SYSTEM_ONE, Endpoint, PostError
from secjev.protocol.request import validate_request

ODD = {"type": "choice", "instructions": "Which planet is this?", "criteria": {"Mars": None, "Venus": None}}
QUESTIONS = {"known": NOUL, "odd": ODD}
GOOD = {"type": "choice", "choice": "Mars", "probabilities": {"Mars": 0.9, "Venus": 0.1}, "confidence": 0.8}
NONSENSE = {
    "no JSON": b"<html>",
    "a list": b"[]",
    "no answer": None,
    "probability of 7": GOOD | {"probabilities": {"Mars": 7, "Venus": -6}},
    "wrong sum": GOOD | {"probabilities": {"Mars": 0.9, "Venus": 0.9}},
    "missing option": GOOD | {"probabilities": {"Mars": 1.0}},
    "invented choice": GOOD | {"choice": "Pluto"},
    "unlikely choice": GOOD | {"choice": "Venus"},
    "wrong type": {"type": "noul", "noul": 0.5},
}


def replying(answer):
    def reply(request):
        answers = dict.fromkeys(request.json["questions"], answer) if answer else {}
        usage = {"input_tokens": 1, "output_tokens": 0}
        return 200, answer if isinstance(answer, bytes) else {"model": "big", "answers": answers, "usage": usage}

    return scripted_server(reply)


def test_only_unsure_questions_leave_and_each_answer_says_who_gave_it(nano):
    with replying(GOOD) as (url, seen):
        model = secjev.load(escalate_to=url)
        assert model.ask(HARMLESS, {"known": NOUL})["answers"]["known"]["x_answered_by"] == "nano"
        assert not seen
        known, odd = model.ask(HARMLESS, QUESTIONS)["answers"].values()
    assert [list(request.json["questions"].values()) for request in seen] == [[ODD]]
    assert known == nano.ask(HARMLESS, QUESTIONS)["answers"]["known"] | {"x_answered_by": "nano"}
    assert odd == GOOD | {"x_familiar": None, "x_answered_by": f"jev-latest at {url}"}


def test_an_uncertain_question_goes_to_a_local_model(nano_fp32):
    model = secjev.load(escalate_to=nano_fp32, escalate_below=1, temperature=9)
    expected = nano_fp32.ask(HARMLESS, {"q": NOUL})["answers"]["q"]["noul"]
    assert model.ask(HARMLESS, {"q": NOUL})["answers"]["q"]["noul"] == expected


@pytest.mark.parametrize("answer", NONSENSE.values(), ids=NONSENSE)
def test_nonsense_is_never_passed_on(nano, answer):
    with replying(answer) as (url, _):
        odd = secjev.load(escalate_to=url).ask(HARMLESS, {"odd": ODD})["answers"]["odd"]
        with pytest.raises(Unanswered, match="no System One answer"):
            Client(url).ask(HARMLESS, {"odd": ODD})
    assert "no System One answer" in odd.pop("x_escalation_error")
    assert odd == nano.ask(HARMLESS, {"odd": ODD})["answers"]["odd"] | {"x_answered_by": "nano"}


def test_a_target_that_is_down_shows_in_every_interface():
    url, request = closed_url(), REQUEST | {"questions": QUESTIONS}
    assert "Escalation failed" in run("ask", "--escalate-to", url, stdin=json.dumps(request)).stderr
    with pytest.raises(secjev.SecjevError, match="escalation failed"):
        secjev.load(escalate_to=url).judge([validate_request(request)])
    with serving("--escalate-to", url) as (address, _):
        assert "can't be reached" in call(address, request)[1]["answers"]["odd"]["x_escalation_error"]
        assert metric(address, "secjev_escalation_failures_total") == 1


def test_the_client_gives_the_servers_answers(open_server, nano):
    questions = QUESTIONS | {"level": {"type": "score", "instructions": "Risk?", "criteria": ["low", "high"]}}
    with Client(f"http://{open_server}", fallback=nano.ask) as client:
        assert client.ask(HARMLESS, questions) == nano.ask(HARMLESS, questions)
        assert client.ask(HARMLESS, {"q": ODD | {"criteria": {"Mars": None}}})["x_fallback"] == "too_few_candidates"
        assert client.fallback_count == 1


def test_the_client_counts_its_fallbacks_and_hides_no_mistake(keyed_server, nano):
    with replying(None) as (bad, _), scripted_server(lambda _: (529, {})) as (busy, _):
        for url, reason in ((closed_url(), "unreachable"), (busy, "unreachable"), (bad, "bad_reply")):
            client = Client(url, fallback=nano.ask, retries=0)
            assert client.ask(HARMLESS, QUESTIONS) == nano.ask(HARMLESS, QUESTIONS) | {"x_fallback": reason}
            assert (client.fallback_count, client.fallback_reasons) == (1, {reason: 1})
    with pytest.raises(secjev.SecjevError, match="key is wrong"):
        Client(f"http://{keyed_server}", "wrong", fallback=nano.ask).ask(HARMLESS, QUESTIONS)


def test_the_client_waits_as_long_as_the_server_asks_but_not_for_ever(monkeypatch, nano):
    waits, expected = [], nano.ask(HARMLESS, QUESTIONS)
    monkeypatch.setattr(endpoint, "time", SimpleNamespace(sleep=waits.append))
    replies = [(503, b"<html>"), (529, {}, {"Retry-After": 3}), (200, expected), (429, {}, {"Retry-After": 3600})]
    with scripted_server(lambda _: replies.pop(0)) as (url, _), Client(url) as client:
        assert (client.ask(HARMLESS, QUESTIONS), waits) == (expected, [0.5, 3])
        with pytest.raises(Unanswered, match="answered 429"):
            client.ask(HARMLESS, QUESTIONS)


def test_the_client_wants_a_whole_response(nano):
    answers = nano.ask(HARMLESS, QUESTIONS)["answers"]
    with scripted_server(lambda _: (200, {"answers": answers})) as (url, _), pytest.raises(Unanswered, match="usage"):
        Client(url).ask(HARMLESS, QUESTIONS)


def test_a_connection_is_kept_and_one_that_the_server_closed_is_replaced(open_server):
    ours = Endpoint(f"http://{open_server}", SYSTEM_ONE, None, 60)
    first, kept = ours.post(REQUEST), ours._idle[0].sock
    assert (ours.post(REQUEST), [each.sock for each in ours._idle]) == (first, [kept])
    with scripted_server(lambda _: (200, 1, {"Connection": "keep-alive"})) as (url, seen):
        theirs = Endpoint(url, SYSTEM_ONE, None, 60)
        theirs.post({})
        theirs._idle[0].sock.shutdown(socket.SHUT_WR)
        assert (theirs.post({}), len(seen)) == (b"1", 2)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((200, b"{}", {"Content-Length": 9}), "can't be reached"),
        ((200, bytes(2**23 + 1)), "more than 8,388,608 bytes"),
        ((422, {"detail": [{"loc": ["body", "state"], "msg": "is missing"}]}), "answered 422: state: is missing$"),
        ((502, b"<html>nginx</html>"), "answered 502: Bad Gateway$"),
    ],
    ids=range(4),
)
def test_a_failure_is_told_plainly(reply, words):
    with scripted_server(lambda _: reply) as (url, _), pytest.raises(PostError, match=words):
        Endpoint(url, SYSTEM_ONE, None, 60).post({})


def test_a_forward_proxy_gets_its_login_and_never_the_key_of_a_tls_server():
    place, login = closed_url().removeprefix("http://"), f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    with scripted_server(lambda sent: (200 if sent.method == "POST" else 403, 1)) as (url, seen):
        proxy = url.replace("//", "//me:p%40ss@")
        assert Endpoint(f"http://{place}/a/v1", SYSTEM_ONE, "key", 60, proxy).post({}) == b"1"
        with pytest.raises(PostError, match="403"):
            Endpoint(f"https://{place}", SYSTEM_ONE, "key", 60, proxy).post({})
    assert [(each.path, each.headers["Proxy-Authorization"], each.headers["Authorization"]) for each in seen] == [
        (f"http://{place}/a/v1/systemone", login, "Bearer key"),
        (place, login, None),
    ]


def test_which_proxy_the_environment_names(monkeypatch):
    for name, value in {"http_proxy": "plain:1", "https_proxy": "tls:1", "no_proxy": "inside.example"}.items():
        monkeypatch.setenv(name, value)
    urls = ["http://a.example", "HTTPS://a.example/v1", "https://b.inside.example:8443/", "http://localhost"]
    assert list(map(_proxy_for, urls)) == ["plain:1", "tls:1", None, None]
