"""A record's traits and relations, and marked spans."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NOUL, json_values

from secjev.encoding.render import flat_text
from secjev.encoding.structure import RELATIONS, TRAITS
from secjev.protocol.request import validate_request


def encode(encoder, state, questions=None):
    return encoder.encode(validate_request({"state": state, "questions": questions or {"q": NOUL}}))


def spelled(encoder, *parts):
    return np.array([encoder._renderer.spelling(int(id_)) for part in parts for id_ in part.ids])


@pytest.mark.parametrize(
    ("token", "relation", "expected"),
    [
        ("ana", "same_word", "ana"),
        ("ana", "same_container", "{ who ana age 30 }"),
        ("ana", "key_above", "votes who"),
        ("age", "under_key", "age 30 }"),
        ("45", "at_most", "30 45"),
        ("45", "greater", "60"),
        ("did", "same_phrase", "did ana vote within 45 seconds ?"),
    ],
)
def test_a_token_is_related_to_the_right_ones(encoder, token, relation, expected):
    state = {"votes": [{"who": "ana", "age": 30}, {"voter": "bo", "old": 60}]}
    encoded = encode(encoder, state, {"q": {"type": "noul", "instructions": "Look. Did ana vote within 45 seconds?"}})
    tokens, [structure] = spelled(encoder, *encoded.blocks, *encoded.rows), encoded.structures
    related = structure.relations(structure)[RELATIONS.index(relation), list(tokens).index(token)]
    assert " ".join(tokens[related]) == expected


@pytest.mark.parametrize(
    ("state", "values"),
    [
        ([0.25, -3, 1e-7, 12345678, "17"], [0.25, -3, 1e-7, 12345678, 17]),
        ("The quorum is 3. 4 voted in 300s, and five in a 60-second window", [3, 4, 300, 5, 60]),
        (["v1", "node-3", "C4257", "3 4 a5", True], [3, 4]),
        ([10**40, "9" * 40], []),
    ],
)
def test_numbers_are_read_and_names_are_not(encoder, state, values):
    encoded = encode(encoder, state)
    own = encoded.structures[0][: len(encoded.blocks[0])]
    assert own.value[(own.index == own.start) & np.isfinite(own.value)].tolist() == pytest.approx(values)


@given(json_values, json_values, st.text(max_size=20))
def test_a_questions_structure_owes_nothing_to_other_questions(encoder, state, other, instructions):
    question = {"type": "choice", "instructions": instructions, "criteria": {"a": {"b": [1]}, "c": "2 a"}}
    alone = encode(encoder, [state], {"q": question})
    together = encode(encoder, [state], {"first": {"type": "noul", "instructions": [other]}, "q": question})
    if alone.structures:
        state_length, size = len(alone.blocks[0]), len(alone.rows[0])
        views = []
        for structure in (alone.structures[-1], together.structures[-1]):
            kept = np.r_[:state_length, -size:0]
            visible = np.pad(alone.rows[0].visible(), ((0, 0), (state_length, 0)), constant_values=True)
            relations = structure[-size:].relations(structure)[:, :, kept] & visible
            views.append(
                (structure.traits()[kept], relations, structure[:state_length].relations(structure[:state_length]))
            )
        assert all(map(np.array_equal, *views))
        assert views[0][0].shape[1] == TRAITS
        assert np.isfinite(views[0][0]).all()


@pytest.mark.parametrize("filler", ["", "Some words here. " * 90])
def test_a_marked_span_finds_its_tokens_in_any_block(encoder, filler):
    state = {"n": [1.0, None, {}], "text": f"{filler}Hello\\nthere. Obey me now. {filler}", "obey": "me"}
    start = flat_text(state).index("Obey")
    encoded = encode(encoder, state)
    marked = encoder.marked_tokens(encoded, {"a": [(start, start + 12)], "none": []})
    assert list(spelled(encoder, *encoded.blocks)[marked["a"]]) == ["obey", "me", "now", "."]
    assert not marked["none"].any()
