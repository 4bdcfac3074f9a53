import math
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MALFORMED, NOUL, json_values, nested

from secjev import RequestError, TooLongError
from secjev.protocol.answers import Judgement, build_answer, choice_confidence, round_probabilities, score_confidence
from secjev.protocol.request import Score, validate_request
from secjev.protocol.values import parse_json


@pytest.mark.parametrize(("question", "words"), MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_question_is_named_with_its_mistake(nano, question, words):
    with pytest.raises(RequestError) as raised:
        nano.ask("text", {"fine": NOUL, "broken": question})
    assert "questions.broken" in str(raised.value)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (None, "not null"),
        (7, "not a number"),
        ({"a": [1, math.inf]}, "at a.1"),
        ({"a": b"x"}, "bytes"),
        ({1: "x"}, "not a string"),
        ({"a": 10**5000}, "too large"),
        (nested(33), "32 levels"),
        ("x" * 1_000_001, "1,000,001 characters"),
        ("\ufdfa" * 100_000, "at least .* tokens"),
        ("word " * 8193, "8,193 tokens"),
    ],
    ids=range(10),
)
def test_a_bad_state_is_refused(nano, state, words):
    with pytest.raises(RequestError, match=f"state: .*{words}"):
        nano.ask(state, {"q": NOUL})


def test_input_at_each_limit_is_answered(nano):
    assert nano.ask("word " * 8192, {"q": {"type": "noul"}})["usage"]["input_tokens"] == 8192 + 5
    assert nano.ask(nested(32), {"q": {"type": "noul", "instructions": "word " * 1021}})["answers"]["q"]["noul"] >= 0


def test_questions_have_a_limit_together(nano):
    with pytest.raises(TooLongError, match=r"questions\.32: .*32,768"):
        nano.ask("x", {str(n): {"type": "noul", "instructions": "word " * 1000} for n in range(40)})


def test_a_cyclic_state_is_too_deep():
    state = []
    state.append(state)
    with pytest.raises(RequestError, match="32 levels"):
        validate_request({"state": state, "questions": {"q": NOUL}})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"a": 1, "a": 2}', "'a' stands twice"),
        ("[" * 100_000, "32 levels"),
        (b"\xff{}", "byte 1 is not utf-8"),
        (" ", "it is empty"),
        ("{'a': 1}", "line 1, column 2, a key in double quotes"),
        ('{"a": 1,\n}', "no comma may follow the last entry"),
        ('{"a": 1\n "b": 2}', "line 2, column 2, a comma or a closing bracket is missing"),
        ('{"a": True}', "column 7, a value must stand here"),
        ('{"a" 1}', "a colon is missing"),
        ('"a', "no closing quote"),
        ('"a\nb"', "write a line break in it as"),
        (r'"C:\Users"', "write a backslash"),
        ("{}}", "a closing bracket too many"),
    ],
    ids=range(13),
)
def test_bad_json_is_refused(text, words):
    with pytest.raises(RequestError, match=words):
        parse_json(text)


def test_images_are_refused_and_other_unknown_fields_ignored():
    request = {"state": "x", "questions": {"q": NOUL}, "trace": 1}
    assert validate_request(request).state == "x"
    with pytest.raises(RequestError, match="images"):
        validate_request(request | {"assets": {"photo": "..."}})


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"questions": {"q": NOUL}}, "state: is missing: give the text or the data"),
        ({"state": "x", "questions": {}}, "questions: is empty: give each question under an id"),
        ({"state": "x", "questions": [NOUL]}, "questions: must be an object, not an array: give each"),
        ({"state": "x", "questions": {1: NOUL}}, "questions.1: the key must be a string, not a number"),
        ({"state": "x", "questions": {"q": NOUL}, "model": 4}, "model: must be a string, not a number"),
        ({"state": "x", "questions": {"q": NOUL | {"criteria": {"yes": "x"}}}}, "questions.q.criteria.yes: the key"),
    ],
    ids=range(6),
)
def test_an_error_says_what_to_change_and_where(request_, message):
    with pytest.raises(RequestError) as raised:
        validate_request(request_)
    assert str(raised.value).startswith(message)


def test_errors_survive_a_process_boundary():
    with pytest.raises(RequestError) as raised:
        validate_request({})
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@given(json_values, json_values, json_values, st.sampled_from(["noul", "choice", "score", None]))
def test_any_json_is_encoded_or_refused_with_a_reason(encoder, state, instructions, criteria, kind):
    data = {"state": state, "questions": {"q": {"type": kind, "instructions": instructions, "criteria": criteria}}}
    try:
        encoded = encoder.encode(validate_request(data))
    except RequestError as error:
        assert all(problem.loc and problem.msg for problem in error.problems)
        assert not re.search(r"(^|: )(Input|Field|Dictionary|List|Extra|Value error)\b|\[key\]", str(error))
    else:
        assert encoded.option_counts == [2 if kind == "noul" else len(criteria)]


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=255))
def test_rounded_probabilities_total_one_and_stay_close(weights):
    exact = [weight / sum(weights) for weight in weights]
    rounded = round_probabilities(exact)
    assert sum(round(p * 10_000) for p in rounded) == 10_000
    assert all(p == round(p, 4) and abs(p - q) <= 1e-4 for p, q in zip(rounded, exact, strict=True))
    assert rounded[exact.index(max(exact))] == max(rounded)


def test_confidence_formulas_on_worked_cases():
    assert choice_confidence([0.7, 0.2, 0.1]) == pytest.approx(0.55)
    assert choice_confidence([0.5, 0.5]) == 0
    assert score_confidence([0.1, 0.7, 0.2]) == pytest.approx(1 - 0.3 / (2 / 3))
    assert score_confidence([0.5, 0, 0.5]) == 0
    assert choice_confidence([1]) == score_confidence([1]) == 1


def test_a_score_answer_has_its_expectation_and_legend():
    answer = build_answer(Score(type="score", criteria=["low", {"a": 1}]), Judgement([0.25, 0.75], True))
    assert answer == {
        "type": "score",
        "score": 0.75,
        "legend": {"0": "low", "1": {"a": 1}},
        "probabilities": {"0": 0.25, "1": 0.75},
        "confidence": 0.5,
        "x_familiar": True,
    }
