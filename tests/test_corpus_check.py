"""`corpus check` passes a sound corpus and catches each kind of planted defect."""

import csv
import gzip
import json
import shutil
from hashlib import sha256

import pytest
from support import run

from secjev import DataError
from secjev.corpus import logons
from secjev.corpus.assemble import content_line, write_corpus
from secjev.corpus.checks import review
from secjev.corpus.checks.run import check_corpus
from secjev.corpus.records import split_path
from secjev.corpus.splits import SPLITS
from secjev.packs.logons import TASKS


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(logons, "_SIMULATED_SCENES", 1_200)
        patch.setattr(logons, "_TRANSFER_SCENES", 5)
        patch.setattr(logons, "_MORE_TRAINING_SCENES", 30)
        patch.setattr(logons, "_PAIR_TRIES", 20)
        patch.setattr(logons, "SHARES", dict.fromkeys(SPLITS, 0.25))
        write_corpus(logons.scenes(folder, ["bursts"]), folder, {})
    return folder


def load(folder):
    return {split: [json.loads(line) for line in gzip.open(split_path(folder, split))] for split in SPLITS}


def save(folder, splits, name="secjev-rebuilt-corpus", version=1):
    """With a manifest that matches, so that only the planted defect is wrong."""
    (folder / "records").mkdir(exist_ok=True)
    subsets = {}
    for split, records in splits.items():
        split_path(folder, split).write_bytes(gzip.compress("".join(json.dumps(r) + "\n" for r in records).encode()))
        subsets[split] = {
            "scenes": len(records),
            "questions": sum(len(record["questions"]) for record in records),
            "content_sha256": sha256(b"".join(map(content_line, records))).hexdigest(),
        }
    (folder / "manifest.json").write_text(json.dumps({"name": name, "version": version, "subsets": subsets}))


def action(record):
    return record["questions"]["triage"].get("class", record["questions"]["triage"]["label"])


def keep(records, wanted, count):
    rest = [record for record in records if action(record) != wanted]
    records[:] = rest + [record for record in records if action(record) == wanted][:count]


def with_dict_state(records):
    return next(record for record in records if isinstance(record["state"], dict))


def right_option_first(splits):
    for question in (record["questions"]["triage"] for record in splits["train"]):
        question["criteria"] = {question["label"]: None} | question["criteria"]


def flip_label(splits):
    splits["train"][0]["questions"]["failure_burst"]["label"] ^= True


def change_stated_threshold(splits):
    splits["train"][0]["questions"]["failure_burst"]["instructions"] = "Did at least 77 logons fail in 78 seconds?"


def relabel_keeping_the_class(splits):
    question = next(q for r in splits["train"] if "class" in (q := r["questions"]["triage"]))
    question["label"] = next(name for name in question["criteria"] if name != question["label"])


def use_held_out_wording(splits):
    record = splits["train"][0]
    record["questions"]["failure_burst"] |= TASKS["failure_burst"].question(4, **record["_meta"]["policy"])


def copy_state(splits):
    splits["test"].append(splits["train"][0] | {"_meta": splits["train"][0]["_meta"] | {"split_group_id": "new"}})


DEFECTS = [
    ("policy_label", flip_label),
    ("policy_label", change_stated_threshold),
    ("policy_label", relabel_keeping_the_class),
    ("state_leak", copy_state),
    ("group_leak", lambda s: s["test"][0]["_meta"].update(split_group_id=s["train"][0]["_meta"]["split_group_id"])),
    ("duplicates", lambda s: s["train"].append(s["train"][0])),
    ("class_count", lambda s: keep(s["calibration"], "investigate", 49)),
    ("class_share", lambda s: [keep(s["train"], name, 5) for name in ("investigate", "continue_monitoring")]),
    ("class_drift", lambda s: keep(s["development"], "continue_monitoring", 55)),
    ("option_positions", right_option_first),
    ("provenance_in_input", lambda s: with_dict_state(s["train"])["state"].update(extra=[{"label": 1}])),
    ("reserved_for_test", use_held_out_wording),
    ("reserved_for_test", lambda s: s["train"][0]["_meta"].update(source="bipia")),
    ("valid_records", lambda s: s["train"][0]["questions"]["triage"].update(label="no such action")),
    ("valid_records", lambda s: with_dict_state(s["train"])["state"].update(extra="word " * 8200)),
]


def test_a_sound_corpus_passes(sound):
    result = run("corpus", "check", sound)
    report = json.loads(result.stdout)
    assert (result.returncode, report["failures"]) == (0, {})
    assert report["policy_labels_recomputed"] >= 2 * report["questions"]["lanl_observable_policy"] > 2000


@pytest.mark.parametrize(("rule", "plant"), DEFECTS, ids=[f"{rule} {n}" for n, (rule, _) in enumerate(DEFECTS)])
def test_a_planted_defect_is_caught(sound, tmp_path, rule, plant):
    splits = load(sound)
    plant(splits)
    save(tmp_path, splits)
    assert rule in check_corpus(tmp_path).failures


def test_a_changed_file_fails_its_hash_with_exit_status_1(sound, tmp_path):
    folder = shutil.copytree(sound, tmp_path / "copy")
    path = split_path(folder, "test")
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).replace(b'"simulated"', b'"real"', 1)))
    result = run("corpus", "check", folder)
    assert (result.returncode, list(json.loads(result.stdout)["failures"])) == (1, ["manifest"])


def test_a_later_format_is_named(sound, tmp_path):
    save(tmp_path, load(sound), version=2)
    with pytest.raises(DataError, match="version 2"):
        check_corpus(tmp_path)


def test_the_published_layout_is_judged_by_the_published_policy(tmp_path):
    def record(failures, label):
        state = {
            "current_event": {"result": "Success"},
            "recent_prior_events": [{"seconds_before_current": 300, "result": "Fail", "destination_computer": "C1"}],
            "older_history_summary": {"failed_attempts": failures - 1, "known_failed_destination_computers": ["C1"]},
        }
        question = {"type": "noul", "instructions": "Burst?", "label": label, "src": "lanl_observable_policy"}
        return {"state": state, "questions": {"failure_burst": question}, "_meta": {"source": "lanl_auth_policy"}}

    splits = dict(
        zip(SPLITS, ([record(5, True)], [record(4, False)], [record(6, True)], [record(3, True)]), strict=True)
    )
    save(tmp_path, splits, name="SecJev-Corpus", version="1.0.0")
    report = check_corpus(tmp_path)
    assert set(report.failures) == {"policy_label", "class_count", "class_share", "class_drift"}
    assert (report.policy_labels_recomputed, report.failures["policy_label"]["count"]) == (4, 1)


def test_a_review_sample_hides_its_labels_and_scores_agreement(sound, tmp_path):
    sheet = tmp_path / "sample.csv"
    assert run("corpus", "check", sound, "--export-review", sheet, "--per-task", 10).returncode == 0
    rows = list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines(keepends=True)))
    assert len(rows) == 20
    assert all(
        row["answer"] == "" and not any(cell.startswith(("=", "+", "-", "@")) for cell in row.values()) for row in rows
    )

    questions = review._questions(sound)
    for name, mistakes in (("a.csv", 0), ("b.csv", 2)):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
            writer.writeheader()
            for index, row in enumerate(rows):
                record, key = questions[row["id"]]
                option = record.labels[key].option - (index < mistakes)
                writer.writerow(row | {"answer": record.request.questions[key].options[option].key.upper()})
    scores = review.score_reviews(sound, [tmp_path / "a.csv", tmp_path / "b.csv"])
    assert [(score.questions, score.agreement) for score in scores] == [(20, 1), (20, 0.9), (20, 0.9)]
    assert scores[0].kappa == 1 > scores[1].kappa
    with pytest.raises(DataError, match="no answers"):
        review.score_reviews(sound, [sheet])
    with pytest.raises(DataError, match="already exists"):
        review.export_sample(sound, sheet, 1)
