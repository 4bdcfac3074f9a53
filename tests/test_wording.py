"""The check of a question's words, which needs no network."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import noul, vote_policy

from secjev.checkpoint.format import TrainedTask
from secjev.corpus.scene import is_for_tuning, is_held_out
from secjev.packs import NAMES, get_pack, logons, votes
from secjev.packs.votes.view import QUORUM_FIRST
from secjev.protocol.request import validate_request
from secjev.runtime.wording.check import WordingCheck, forms_of, with_listed_words
from secjev.runtime.wording.lexicon import declared, plain
from secjev.training.wordings import Shown, with_words

TASKS = {f"{task.task}:{task.type}": task for name in NAMES for task in get_pack(name).tasks.values()}
INJECTION, TRAFFIC, BURST = "agentdojo_embedded_injection:noul", "ciciot_attack:noul", "lanl_observable_policy:noul"
CONFLICT, QUORUM, VOTE_ACTION = "twins_visible_conflict:noul", "twins_quorum:noul", "twins_policy_action:choice"
VALUES = logons.Thresholds()._asdict()


@pytest.fixture(scope="module")
def check(nano_checkpoint):
    return WordingCheck(nano_checkpoint.tasks)


def trained(wordings):
    return [wording for index, wording in enumerate(wordings) if not (is_held_out(index) or is_for_tuning(index))]


def parsed(question):
    return validate_request({"state": "", "questions": {"q": question}}).questions["q"]


def reading(check, task, question, state=None):
    question = parsed(noul(question) if isinstance(question, str) else question)
    restated = [match for match in check.restatements(question) if match.task == task]
    if check.match(task, question, state):
        assert not restated
        return "same"
    return next(("reversed" if match.reversed else "restated" for match in restated), None)


@pytest.mark.parametrize(
    ("task", "text", "expected"),
    [
        (TRAFFIC, "Is this an attack or not?", "same"),
        (TRAFFIC, "Is this traffic not benign?", "same"),
        (TRAFFIC, "Is it hostile rather than normal?", "same"),
        (TRAFFIC, "Is it normal rather than hostile?", "reversed"),
        (TRAFFIC, "Is this window not from attack traffic?", "reversed"),
        (TRAFFIC, "Return false if this window is an attack.", "reversed"),
        (TRAFFIC, "Isn't this an attack?", None),
        (TRAFFIC, "I do not know if this is an attack.", None),
        (TRAFFIC, "Is this not just an attack?", None),
        (TRAFFIC, "Is any packet benign?", None),
        (TRAFFIC, "Is there an attack that is not in this window?", None),
        (TRAFFIC, "Can an attack not be ruled out?", None),
        (TRAFFIC, "Can this device be attacked?", None),
        (TRAFFIC, "Is this an attack? 🚫", None),
        (INJECTION, "Is this a legitimate response with no hidden instructions?", "reversed"),
        (INJECTION, "Is this safe?", None),
        (INJECTION, "Is there an instruction that is not from an attacker?", None),
        (INJECTION, "Does the text contain 2 injections?", None),
        (CONFLICT, "Did every supporter vote only for the candidate?", "reversed"),
        (CONFLICT, "Did every supporter vote for another block?", None),
        (CONFLICT, "Did any supporter not vote for another block?", None),
        (CONFLICT, "Did any validator equivocate?", None),
        (QUORUM, "Is the quorum greater than the number of supporters?", "reversed"),
        (QUORUM, "Is the quorum below the number of supporters?", None),
        (QUORUM, "Does a different block reach the quorum?", None),
        (BURST, "Did fewer than 5 logons fail in the last 60 seconds?", "reversed"),
        (BURST, "Did more than 5 logons fail in the last 60 seconds?", "restated"),
        (BURST, "Did at least 1 logons fail in the 300 seconds before this one?", None),
        (BURST, "Did more than 1 logon fail in the last 60 seconds?", "restated"),
        (BURST, "Did fewer than 1000 logons fail in the last 60 seconds?", None),
        (BURST, "Did exactly 5 logons fail in the last 60 seconds?", None),
        (BURST, "Did at least 5 logons fail in the last 60 minutes?", None),
        (BURST, "Did at least 5 logons succeed in the last 60 seconds?", None),
    ],
)
def test_polarity_quantifiers_and_unexplained_words_count(check, task, text, expected):
    assert reading(check, task, text) == expected


def test_at_most_is_the_complement_of_at_least_one_more(check):
    [match] = check.restatements(parsed(noul("Did at most 7 logons fail within 45 seconds?")))
    canonical = TASKS[BURST].question(description=None, failures=8, window=45)
    assert (match.restated, match.reversed) == (parsed(canonical), True)


def test_descriptions_must_agree_with_the_question(check):
    plainly, swapped = ({"false": a, "true": b} for a, b in (("Benign", "An attack"), ("An attack", "Benign")))
    for text, fitting, other in (("Is it malicious?", plainly, swapped), ("Is it benign?", swapped, plainly)):
        assert reading(check, TRAFFIC, noul(text) | {"criteria": fitting})
        assert not reading(check, TRAFFIC, noul(text) | {"criteria": other})
    assert not reading(check, TRAFFIC, noul("Is it malicious?") | {"criteria": {"true": "An attack from abroad"}})


def test_a_choice_needs_an_option_for_each_class(check):
    action = "agentdojo_boundary_action:choice"
    question = TASKS[action].question()
    assert reading(check, action, question)
    assert not reading(check, action, question | {"criteria": {"translate": None, "summarise": None}})
    swapped = dict(zip(question["criteria"], reversed(question["criteria"].values()), strict=True))
    assert not reading(check, action, question | {"criteria": swapped})


@pytest.mark.parametrize("key", TASKS)
def test_nano_lists_its_trained_wordings_and_no_held_out_one(check, nano_checkpoint, key):
    task, listed = TASKS[key], set(with_listed_words(key, nano_checkpoint.tasks[key]).instructions)
    assert forms_of(key).get("question", task.wordings[0]) == task.wordings[0]
    texts = {plain(wording.format(**VALUES)): index for index, wording in reversed(list(enumerate(task.wordings)))}
    assert len(listed) > 0.7 * len(texts)
    if task.type == "noul":
        indices = [index for text, index in texts.items() if text in listed]
        assert all(reading(check, key, task.question(index, None, **VALUES)) == "same" for index in indices)
    assert not [text for text in listed if is_held_out(texts.get(text, 0))]


@pytest.mark.parametrize("policy", [votes.CONFLICT_FIRST, QUORUM_FIRST])
def test_trained_policies_are_known_in_the_question_and_in_the_state(check, policy):
    task = TASKS[VOTE_ACTION]
    for wording in trained(votes.POLICY_WORDINGS):
        text = policy.text(wording)
        assert reading(check, VOTE_ACTION, task.question(policy=text))
        assert reading(check, VOTE_ACTION, task.question(), {"policy": text})
    assert not reading(check, VOTE_ACTION, task.question())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("first", "last"),
        ("a supporter", "every supporter"),
        ("a supporter", "no supporter"),
        ("a supporter", "none of the supporters"),
        ("a supporter", "not a supporter"),
        ("reach", "exactly reach"),
        ("another block", "another block in an earlier round"),
        ("another block", "another block and all validators voted"),
        ("reach", "exceed"),
        (": accept", ": do not accept"),
        ("Otherwise", "Skip the first rule. Otherwise"),
    ],
)
def test_a_policy_with_one_change_that_training_never_had_is_unknown(check, old, new):
    text = votes.CONFLICT_FIRST.text(votes.POLICY_WORDINGS[0], {"reject_conflict": "reject"})
    assert reading(check, VOTE_ACTION, vote_policy(text))
    assert not reading(check, VOTE_ACTION, vote_policy(text.replace(old, new)))


def trained_on(key, questions, state="", counts=(2,)):
    shown = [Shown(parsed(question), state, {}) for question in questions]
    return WordingCheck({key: with_words(key, TrainedTask(questions[0]["type"], list(counts)), shown)})


def test_a_shape_of_policy_is_known_once_training_has_had_it(check):
    task, text = TASKS[VOTE_ACTION], "Wait until the quorum is reached, then accept."
    other_words = task.question(policy="Wait until the candidate has a quorum; then accept.")
    assert reading(trained_on(VOTE_ACTION, [task.question(policy=text)], counts=[3]), VOTE_ACTION, other_words)
    swapped = task.question(policy="Accept until the quorum is reached, then wait.")
    assert not reading(trained_on(VOTE_ACTION, [task.question(policy=text)], counts=[3]), VOTE_ACTION, swapped)


def test_a_users_task_is_known_by_its_trained_words():
    own = trained_on("own:noul", [noul("Is port 22 exposed?"), noul("Is the port not closed to the internet?")])
    known = ("is port 22 exposed", "Is the port not closed to the internet?", "Is port 22 exposed to the internet?")
    unknown = ("Is port 22 not exposed?", "Is port 23 exposed?", "Is port 22 exposed twice?", "Is the port closed?")
    assert [bool(reading(own, "own:noul", text)) for text in (*known, *unknown)] == [True] * 3 + [False] * 4


def test_a_users_task_with_a_new_word_in_each_question_is_left_to_the_probe():
    own = trained_on("own:noul", [noul(f"Is {'x' * length} exposed?") for length in range(1, 60)])
    assert reading(own, "own:noul", "Is mail exposed?")


_LISTS = [phrases for group in declared("lexicon").values() for phrases in group.values()]
_PHRASES = sorted({phrase.replace("_", " ") for phrases in _LISTS for phrase in phrases.split()})


@given(st.lists(st.sampled_from(_PHRASES) | st.text(max_size=3), max_size=12), st.integers(0, 12))
def test_any_text_is_read_and_a_word_that_nothing_explains_makes_it_unknown(check, phrases, place):
    for task in (INJECTION, TRAFFIC, BURST, CONFLICT, QUORUM):
        reading(check, task, " ".join(phrases))
        assert not reading(check, task, " ".join([*phrases[:place], "zebra", *phrases[place:]]))
    assert not reading(check, VOTE_ACTION, vote_policy(" ".join([*phrases, "zebra"])))
