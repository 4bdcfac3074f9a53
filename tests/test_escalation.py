"""Asking another server: by escalation, and through the client."""

import json

import pytest
from serving import REQUEST, call, closed_url, metric, scripted_server, serving
from support import HARMLESS, NOUL, run

import secjev
from secjev.client import Client, Unanswered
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
        answers = dict.fromkeys(request["questions"], answer) if answer else {}
        usage = {"input_tokens": 1, "output_tokens": 0}
        return 200, answer if isinstance(answer, bytes) else {"model": "big", "answers": answers, "usage": usage}

    return scripted_server(reply)


def test_only_unsure_questions_leave_and_each_answer_says_who_gave_it(nano):
    with replying(GOOD) as (url, seen):
        model = secjev.load(escalate_to=url)
        assert model.ask(HARMLESS, {"known": NOUL})["answers"]["known"]["x_answered_by"] == "nano"
        assert not seen
        known, odd = model.ask(HARMLESS, QUESTIONS)["answers"].values()
    assert [list(request["questions"].values()) for request in seen] == [[ODD]]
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
