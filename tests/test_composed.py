"""Composed questions and policies, and the corpus that they make."""

from collections import Counter
from itertools import islice, product
from random import Random

import pytest

from secjev.checkpoint.format import OTHER
from secjev.corpus import logons
from secjev.corpus.assemble import write_corpus
from secjev.corpus.checks.run import check_corpus
from secjev.corpus.composed.policies import PolicyWriter
from secjev.corpus.composed.questions import COMPARISONS, NEGATIONS, Claim, grammar, near_miss, worded
from secjev.corpus.composed.scenes import composed_scenes, reworded
from secjev.corpus.composed.written import CHALLENGE, written_policies, written_questions
from secjev.corpus.others import other_question
from secjev.corpus.records import VARIED, read_records, split_path
from secjev.corpus.reserved import is_kept_for_tests, texts_of
from secjev.corpus.splits import CALIBRATION, DEVELOPMENT, TEST, TRAIN, evidence_key
from secjev.corpus.votes import scenes as votes
from secjev.packs import get_pack
from secjev.packs.votes.view import CONFLICT_FIRST, QUORUM_FIRST
from secjev.runtime.wording.check import forms_of
from secjev.runtime.wording.lexicon import Sense, lexicon, sense, words
from secjev.training.data import load_data
from secjev.training.lessons import Teacher
from secjev.training.recipe import Recipe

FACTS = [(pack, name) for pack, own in grammar()["facts"].items() for name in own]


def read(pack, name, text):
    forms = forms_of(f"{get_pack(pack).tasks[name].task}:noul")
    return sense(lexicon(*forms["words"]).terms(words(text)), forms)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("corpus"), Random(0)
    splits = [TRAIN] * 7 + [CALIBRATION, DEVELOPMENT, TEST]
    cases = [logons._case(random, logons._simulated(random), str(index)) for index in range(150)]
    scenes = [logons._scene(random, case, logons.SIMULATED, splits[i % 10]) for i, case in enumerate(cases)]
    write_corpus([*scenes, *islice(votes.scenes(), 150)], folder, {})
    (folder / "composed").mkdir()
    write_corpus(composed_scenes(folder), folder / "composed", {"sources": ["composed"]})
    return folder


@pytest.mark.parametrize(("pack", "name"), FACTS)
def test_the_wording_check_never_reads_a_composed_question_against_its_meaning(pack, name):
    agreed = []
    for seed, negations in product(range(25), [(), *((kind,) for kind in NEGATIONS), NEGATIONS[:2], NEGATIONS[1:]]):
        found = read(pack, name, worded(seed, pack, Claim(name, negations=negations)))
        assert found in (None, Sense(len(negations) == 1, 0))
        agreed += [bool(found)] * (len(negations) < 2)
    assert sum(agreed) > 0.6 * len(agreed)
    assert not [text for text in (near_miss(Random(seed), pack, name) for seed in range(60)) if read(pack, name, text)]


def test_a_comparison_decides_the_label_and_is_all_that_differs_in_a_pair():
    claims = {name: Claim("failures", name, 5) for name in COMPARISONS}
    assert [name for name, claim in claims.items() if claim.holds({"failures": 5})] == [
        "at_least",
        "at_most",
        "exactly",
    ]
    for seed in range(20):
        more, fewer = (set(worded(seed, "logons", claims[name], 60).split()) for name in ("more_than", "fewer_than"))
        assert {word.lower() for word in more ^ fewer} <= {"more", "over", "fewer", "less", "under", "than"}


def test_policies_with_other_rules_never_share_a_text():
    names = {"accept": "accept", "wait": "wait", "reject_conflict": "reject"}
    one, other = ({PolicyWriter(s, names, {}).text(p) for s in range(200)} for p in (CONFLICT_FIRST, QUORUM_FIRST))
    assert len(one) > 190
    assert not one & other
    assert all(any(word in text.lower() for text in one) for word in ("unless", "until", "by default", "regardless"))


def test_the_composed_corpus_passes_the_checks_and_keeps_each_state_in_its_split(corpus):
    report = check_corpus(corpus / "composed")
    assert (dict(report.failures), report.policy_labels_recomputed > 500) == ({}, True)
    for split in (TRAIN, CALIBRATION, DEVELOPMENT, TEST):
        old, new = (
            {evidence_key(record.request.state) for record in read_records(split_path(folder, split))}
            for folder in (corpus, corpus / "composed")
        )
        assert new <= old
        assert bool(new) == (split != TEST)


@pytest.mark.parametrize("name", ["tool_results", "traffic", "connections", "updates", "vehicles"])
def test_a_reversal_has_the_other_label(name):
    pack, meta = get_pack(name), {"source": "s", "split_subset": TRAIN, "split_group_id": "g"}
    questions = {key: own | {"label": True, "src": pack.tasks[key].task} for key, own in pack.questions.items()}
    record = {"state": pack.example()["state"], "questions": questions, "_meta": meta}
    asked = [scene.questions for seed in range(60) for scene in reworded(Random(seed), name, record)]
    assert all(own["same"]["label"] for own in asked if "same" in own)
    changed = [own["changed"] for own in asked if "changed" in own]
    assert sum(not own["label"] for own in changed) > 40  # a few are negated twice


def test_no_wording_of_the_challenge_set_is_composed_or_drawn(corpus):
    assert (len(written_questions(CHALLENGE)), len(written_policies(CHALLENGE))) == (1_000, 100)
    assert is_kept_for_tests(written_questions(CHALLENGE)[0].text.upper())
    assert is_kept_for_tests(get_pack("traffic").tasks["attack"].wordings[4])
    records = list(read_records(split_path(corpus / "composed", TRAIN)))
    texts = [text for record in records for text in texts_of(record)]
    texts += [other_question(Random(seed), record, [], True)["instructions"] for seed, record in enumerate(records)]
    assert not list(filter(is_kept_for_tests, texts))


def test_a_changed_question_teaches_its_answer_and_that_it_is_unfamiliar(corpus, encoder, tmp_path):
    data = load_data(Recipe(data=corpus, composed=corpus / "composed", out=tmp_path / "out"), lambda _: True)
    assert len(data.tasks) == 6
    teacher, composed = Teacher(encoder, data.tasks, 1), [r for r in data.train if "meanings" in r.meta]
    targets = [target for record in composed[:20] for target in teacher.plain(record).targets]
    assert Counter((t.label.task.endswith(VARIED), t.kind == OTHER) for t in targets).keys() == {(0, 0), (1, 1)}
