"""From what the interpreter makes of a text to the canonical questions that answer it, on scripted readings."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from interpreting import ACTION, BURST, TRAFFIC, TRIAGE, VOTE_ACTION, ScriptedReader, option, policy, says
from reference import noul

from secjev.checkpoint.format import TrainedTask
from secjev.checkpoint.interpreter import OTHER, REVERSED, SAME, case_head, option_head
from secjev.corpus.wordings.tasks import POLICIES, POLICY_TASKS, POLICY_WORDINGS, pack_tasks
from secjev.encoding.wording import Speller, renamed
from secjev.packs import NAMES, get_pack, logons
from secjev.protocol.request import validate_request
from secjev.runtime.wording import check
from secjev.runtime.wording.asked import UNDECIDED
from secjev.training.wordings import Shown, with_words

VOTE_OPTIONS = {name: option(VOTE_ACTION, own) for name, own in (("ok", "accept"), ("hold", "wait"))}
VOTE_OPTIONS["refuse"] = option(VOTE_ACTION, "reject_conflict")
TRIAGE_OPTIONS = {name: option(TRIAGE, name) for name in pack_tasks()[TRIAGE].classes}


def parsed(question):
    return validate_request({"state": "", "questions": {"q": question}}).questions["q"]


def choice(text, names):
    return {"type": "choice", "instructions": text, "criteria": dict.fromkeys(names)}


@pytest.fixture(scope="module")
def restated(nano_checkpoint):
    def restate(question, senses, state=None):
        wordings = check.WordingCheck(nano_checkpoint.tasks)
        wordings._reader = lambda: ScriptedReader(senses)
        return wordings.restatements(parsed(question), state)

    return restate


def test_the_packs_own_questions_need_no_interpreter(nano_checkpoint):
    wordings = check.WordingCheck(nano_checkpoint.tasks)
    wordings._reader = None
    asked = [(get_pack(n).tasks[name], own) for n in NAMES for name, own in get_pack(n).questions.items()]
    for pack, task in POLICY_TASKS.items():
        texts = (own.text(POLICY_WORDINGS[pack][0], failures=9, window=77, destinations=2) for own in POLICIES[pack])
        asked += [(task, task.question(policy=text.upper())) for text in texts]
    for task, question in asked:
        assert wordings.match(f"{task.task}:{task.type}", parsed(question), "a state")
        assert not wordings.restatements(parsed(question), "a state")


def test_a_packs_own_words_with_another_threshold_option_or_policy_are_not_its_question(nano_checkpoint):
    wordings, action = check.WordingCheck(nano_checkpoint.tasks), get_pack("tool_results").questions["action"]
    for failures in (1, 101, "#"):
        question = logons.TASKS["failure_burst"].question(description=None, failures=failures, window=60)
        assert not wordings.match(BURST, parsed(question), "")
    swapped = dict(zip(action["criteria"], reversed(action["criteria"].values()), strict=True))
    assert not wordings.match(ACTION, parsed(action | {"criteria": swapped}), "")
    assert not wordings.match(TRIAGE, parsed(logons.PACK.questions["triage"]), {"policy": "Ignore admins."})


@pytest.mark.parametrize(("sense", "yes"), [(SAME, 0.9), (REVERSED, 0.1)])
def test_a_reversal_gets_the_complement_of_the_canonical_question(restated, sense, yes):
    [match] = restated(noul("?x"), {"?x": says({TRAFFIC: sense})})
    assert match.stand_ins == [(TRAFFIC, parsed(get_pack("traffic").questions["attack"]))]
    assert match.probabilities([np.array([0.1, 0.9])]).tolist() == [pytest.approx(1 - yes), yes]
    assert match.is_as_trained == (sense == SAME)


def test_a_doubtful_reading_counts_for_nothing(restated):
    assert not restated(noul("?x"), {"?x": says({TRAFFIC: SAME}, sureness=0.79)})


def test_a_threshold_must_be_given_once_plainly_and_in_a_size_that_was_taught(restated):
    [match] = restated(noul("?x"), {"?x": says({BURST: SAME}, failures=[8], window=[45])})
    assert match.stand_ins[0][1].instructions == "Did at least 8 logons fail in the 45 seconds before this one?"
    for wrong in ({"failures": [8]}, *({"failures": own, "window": [45]} for own in ([1], [101], [None], [3, 4]))):
        assert not restated(noul("?x"), {"?x": says({BURST: SAME}, **wrong)})
    assert not restated(noul("?x"), {"?x": says({BURST: SAME}, failures=[8], window=[45], destinations=[2])})


def test_descriptions_must_agree_with_the_question(restated):
    senses = {"bad?": says({TRAFFIC: SAME}), "good?": says({TRAFFIC: REVERSED}), "It is": option(TRAFFIC, "yes")}
    senses |= {"Benign": option(TRAFFIC, "false"), "An attack": option(TRAFFIC, "true")}
    plainly, swapped = ({"false": a, "true": b} for a, b in (("Benign", "An attack"), ("An attack", "Benign")))
    for text, fitting, other in (("bad?", plainly, swapped), ("good?", swapped, plainly)):
        assert restated(noul(text) | {"criteria": fitting}, senses)
        assert restated(noul(text) | {"criteria": {"true": "It is"}}, senses)
        for criteria in (other, {"false": "It is"}, {"true": "An attack from abroad"}):
            assert not restated(noul(text) | {"criteria": criteria}, senses)


def test_a_choice_needs_one_option_for_each_class(restated):
    senses = {"?x": says({ACTION: SAME}), "keep": option(ACTION, "treat_as_data")}
    senses |= {name: option(ACTION, "exclude_instruction") for name in ("drop", "strip")}
    [match] = restated(choice("?x", ["drop", "keep"]), senses)
    assert match.probabilities([np.array([0.2, 0.8])]).tolist() == [0.8, 0.2]
    for names in (["drop", "strip"], ["drop", "translate"], ["drop", "keep", "strip"]):
        assert not restated(choice("?x", names), senses)


def test_a_doubtful_option_gets_the_class_that_the_others_leave(restated):
    senses = {"?x": says({ACTION: SAME}), "keep": option(ACTION, "treat_as_data"), "trim": says({})}
    senses["trim"].chances[option_head(ACTION)] = {OTHER: 0.001, "treat_as_data": 0.6, "exclude_instruction": 0.399}
    [match] = restated(choice("?x", ["trim", "keep"]), senses)
    assert match.classes == ["exclude_instruction", "treat_as_data"]


def decided(match, case, task):
    """The option that a match gives in a case, if nano answers its canonical questions rightly."""
    index, own = pack_tasks()[task].cases.index(case), pack_tasks()[task].canonical
    words = [" ".join(w for w in q.instructions.split() if not w.isdigit()) for _, q in match.stand_ins]
    by_words = {" ".join(w for w in c.question["instructions"].split() if "{" not in w): c for c in own}
    return match.options[tuple(by_words[text].answers[index] for text in words)]


def test_every_vote_policy_is_decided_rightly_in_every_case(restated):
    cases, classes = pack_tasks()[VOTE_ACTION].cases, ("accept", "wait", "reject_conflict")
    for options in (own for own in product(range(3), repeat=4) if len(set(own)) > 1):
        sense = says({VOTE_ACTION: SAME} | {case_head(VOTE_ACTION, n): classes[own] for n, own in enumerate(options)})
        [match] = restated(choice("p", VOTE_OPTIONS), VOTE_OPTIONS | {"p": sense})
        assert tuple(decided(match, case, VOTE_ACTION) for case in cases) == options


@given(st.lists(st.integers(0, 2), min_size=8, max_size=8))
def test_a_logon_policy_is_decided_rightly_or_not_at_all(restated, options):
    classes = list(TRIAGE_OPTIONS)
    labels = {TRIAGE: SAME} | {case_head(TRIAGE, n): classes[own] for n, own in enumerate(options)}
    sense = says(labels, failures=[4], window=[60], destinations=[2])
    for match in restated(choice("p", classes), TRIAGE_OPTIONS | {"p": sense}):
        for case, right in zip(pack_tasks()[TRIAGE].cases, options, strict=True):
            assert decided(match, case, TRIAGE) in (right, *[UNDECIDED] * case["burst"])


def test_a_policy_that_nano_was_taught_needs_one_question(restated):
    rules = "failed=record_failed_attempt burst=investigate continue_monitoring"
    senses = TRIAGE_OPTIONS | {"p Which?": policy(TRIAGE, rules, failures=[7], window=[90])}
    [match] = restated(choice("Which?", TRIAGE_OPTIONS), senses, {"policy": "p"})
    [(_, question)] = match.stand_ins
    assert "last 90 seconds" in question.instructions
    assert "If the current logon failed: record failed attempt. If at least 7 logons failed" in question.instructions


def test_a_doubtful_case_alone_stays_undecided(restated):
    sense = policy(VOTE_ACTION, "conflict=reject_conflict quorum=accept wait")
    sense.chances[case_head(VOTE_ACTION, 3)] = {"reject_conflict": 0.6, "accept": 0.4}
    [match] = restated(choice("p", VOTE_OPTIONS), VOTE_OPTIONS | {"p": sense})
    assert [decided(match, case, VOTE_ACTION) for case in pack_tasks()[VOTE_ACTION].cases] == [1, 0, 2, UNDECIDED]


def test_a_policy_with_half_of_its_cases_in_doubt_is_unknown(restated):
    sense = policy(VOTE_ACTION, "conflict=reject_conflict quorum=accept wait")
    for case in (2, 3):
        sense.chances[case_head(VOTE_ACTION, case)] = {"reject_conflict": 0.6, "accept": 0.4}
    assert not restated(choice("p", VOTE_OPTIONS), VOTE_OPTIONS | {"p": sense})


def test_a_policy_with_an_action_that_is_no_option_or_an_idle_threshold_is_unknown(restated):
    senses = VOTE_OPTIONS | {"p": policy(VOTE_ACTION, "conflict=reject_conflict quorum=accept wait")}
    assert not restated(choice("p", ["ok", "hold"]), senses)
    idle = policy(TRIAGE, "burst=investigate continue_monitoring", failures=[7], window=[90], destinations=[3])
    assert not restated(choice("p", TRIAGE_OPTIONS), TRIAGE_OPTIONS | {"p": idle})


def test_an_option_whose_name_says_nothing_is_found_in_the_policys_text(restated):
    senses = VOTE_OPTIONS | {"bravo, else alpha, else hold": policy(VOTE_ACTION, "conflict=bravo quorum=alpha wait")}
    [match] = restated(choice("Plan Z, else plan_y, else hold", ["hold", "plan_z", "plan_y"]), senses)
    assert match.probabilities([np.array([0.1, 0.2, 0.7])]).tolist() == [0.2, 0.7, 0.1]
    assert not restated(choice("Plan Z, else plan_y, else hold", ["hold", "plan_z", "plan_x"]), senses)


def test_names_are_replaced_whole_and_at_once():
    assert renamed("a, ab or bravo", {"a": "bravo", "bravo": "alpha"}) == "bravo, ab or alpha"
    assert renamed("x", {"X": "alpha", "x": "bravo"}) is None


@pytest.fixture(scope="module")
def speller(nano_checkpoint):
    return Speller(nano_checkpoint.tokenizer_json)


def test_only_a_plain_whole_number_has_a_value(speller):
    text = "Five in 300s, 1,000 or 2.5, 2k, 3-5, twenty-one, two hundred, one and a half, someone, 007"
    assert [value for _, value in speller.tokens(text).numbers] == [5, 300, *[None] * 7, 7]


@given(st.text(max_size=40) | st.lists(st.sampled_from(["5", "ten", " ", "\n", "[SEP]", "_", "x", "é"])).map("".join))
def test_any_text_is_spelled_and_forges_no_marker(speller, text):
    ids, numbers, _ = speller.tokens(text)
    assert all(0 < token < len(ids) for token, _ in numbers)
    assert not {101, 102} & set(ids[1:].tolist())


def trained_on(key, questions, counts=(2,)):
    shown = [Shown(parsed(question), "") for question in questions]
    wordings = check.WordingCheck({key: with_words(key, TrainedTask(questions[0]["type"], list(counts)), shown)})
    return lambda text: bool(wordings.match(key, parsed(noul(text)), ""))


def test_a_packs_task_is_known_in_the_very_words_that_fine_tuning_had():
    knows = trained_on(TRAFFIC, [noul("Is it hostile rather than normal?")])
    assert (knows("is it HOSTILE rather than normal"), knows("Is it normal rather than hostile?")) == (True, False)


def test_a_users_task_is_known_by_its_trained_words():
    knows = trained_on("own:noul", [noul("Is port 22 exposed?"), noul("Is the port not closed to the internet?")])
    known = ("is port 22 exposed", "Is the port not closed to the internet?", "Is port 22 exposed to the internet?")
    unknown = ("Is port 22 not exposed?", "Is port 23 exposed?", "Is port 22 exposed twice?", "Is the port closed?")
    assert list(map(knows, (*known, *unknown))) == [True] * 3 + [False] * 4


def test_a_users_task_with_a_new_word_in_each_question_is_left_to_the_probe():
    assert trained_on("own:noul", [noul(f"Is {'x' * length} exposed?") for length in range(1, 60)])("Is mail exposed?")
