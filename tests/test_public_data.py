"""The readers, the corpus and the bundled model on the real public data."""

import gzip
import json
import os
import subprocess
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from test_packs import PUBLISHED_TASKS

from secjev.corpus.assemble import set_path
from secjev.corpus.build import build_corpus
from secjev.corpus.checks.run import check_corpus
from secjev.corpus.records import read_records, split_path
from secjev.corpus.updates.scenes import image_pools
from secjev.evaluation.metrics import balanced_accuracy
from secjev.packs.connections import read_connections
from secjev.packs.logons import read_logons
from secjev.packs.reading.tally import Tally

# Each log's reader, and how many of its records are used and skipped.
LOGS = {
    "sshd/OpenSSH_2k.log.gz": (read_logons, 525, 1475),
    "sshd/elastic_auth.log.gz": (read_logons, 1065, 6056),
    "zeek/zat_conn.log.gz": (read_connections, 360, 0),
    "zeek/zat_conn.json.gz": (read_connections, 50, 0),
    "zeek/slips_conn.json.gz": (read_connections, 576, 0),
    "suricata/eve.json.gz": (read_connections, 3512, 1488),
    "windows/otrf_logons.json.gz": (read_logons, 63, 31),
    "windows/sentinel_logons.csv.gz": (read_logons, 14, 0),
    "windows/smb_password_guessing.xml.gz": (read_logons, 3561, 0),
}


@pytest.mark.parametrize("name", LOGS)
def test_every_record_of_every_log_is_accounted_for_however_it_is_saved(data, tmp_path, name):
    reader, used, skipped = LOGS[name]
    assert {path.relative_to(data / "logs").as_posix() for path in (data / "logs").glob("*/*.gz")} == set(LOGS)
    tally = Tally()
    clean = [record[2:] for record in reader(data / "logs" / name, tally)]
    assert (tally.used, tally.skipped, tally.damaged) == (used, skipped, 0)
    lines = gzip.decompress((data / "logs" / name).read_bytes()).decode().splitlines()
    (tmp_path / "saved").write_bytes("\r\n\r\n".join(["\ufeffExport of 3 March", *lines]).encode())
    assert [record[2:] for record in reader(tmp_path / "saved")] == clean


pytestmark = pytest.mark.timeout(900)  # the first test that needs the builds waits for them

# Much of a build's time goes to further draws of the same kinds, for the train split alone.
FEWER_FOR_TRAINING = """
from secjev.cli.main import main
from secjev.corpus import logons, tool_results, votes
import secjev.corpus.build
logons._MORE_TRAINING_SCENES, votes.scenes._MORE_TRAINING_RUNS, tool_results.long._JOINED_SCENES = 2_700, 640, 2_000
main()
"""


@pytest.fixture(scope="module")
def builds(data, tmp_path_factory):
    """Two builds at once, with different hash seeds."""
    folders = [tmp_path_factory.mktemp("build") / "corpus" for _ in range(2)]
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", FEWER_FOR_TRAINING, "corpus", "build", "--data", data, "--out", folder],
            env=os.environ | {"PYTHONHASHSEED": str(seed), "OPENBLAS_NUM_THREADS": "1"},
            stdout=subprocess.DEVNULL,
        )
        for seed, folder in enumerate(folders)
    ]
    assert [process.wait() for process in processes] == [0, 0]
    return folders


def test_two_builds_are_equal(builds):
    first, second = ({p.relative_to(f): p.read_bytes() for p in f.rglob("*") if p.is_file()} for f in builds)
    assert len(first) > 10
    assert [path for path in first if first[path] != second[path]] == []


def test_the_corpus_has_every_task_and_passes_its_check(builds):
    report = check_corpus(builds[0])
    assert report.failures == {}
    assert sum(report.questions[task] for task in PUBLISHED_TASKS) >= 100_000
    assert "ciciot2023" in report.exceptions
    assert check_corpus(builds[0] / "general").failures == {}


def test_length_does_not_tell_an_injection_and_a_third_of_scenes_have_no_context(builds):
    records = [r for r in read_records(split_path(builds[0], "development")) if "injection" in r.labels]
    lengths = np.array([len(json.dumps(record.request.state)) for record in records])
    injected = np.array([record.labels["injection"].option == 1 for record in records])
    assert max(abs(np.mean(lengths[injected] > n) - np.mean(lengths[~injected] > n)) for n in lengths) < 0.2
    bare = Counter(
        isinstance(s := r.request.state, str) or not {"tool_call", "trusted_user_request"} & set(s) for r in records
    )
    assert 0.3 < bare[True] / len(records) < 0.4


def test_a_source_can_be_left_out(data, tmp_path):
    manifest = build_corpus(data, tmp_path / "c", without=["toniot"], only=["ciciot2023", "toniot"])
    assert list(manifest["subsets"]["train"]["scenes_by_source"]) == ["ciciot2023"]


def test_each_split_has_its_own_images(data):
    pools = [{image.tobytes() for image in pool.pixels} for pool in image_pools(data).values()]
    assert len(set().union(*pools)) == sum(map(len, pools)) == 15_000


def answers(model, records):
    judged = model.judge([record.request for record in records])
    return [int(np.argmax(judgement.probabilities)) for judgements in judged for judgement in judgements]


def test_nano_finds_injections_in_the_travel_suite(builds, nano):
    records = list(read_records(set_path(builds[0], "agentdojo_travel")))
    labels = [record.labels["injection"] for record in records]
    outcomes = [(label.gold_class, label.option == a) for label, a in zip(labels, answers(nano, records), strict=True)]
    assert balanced_accuracy(outcomes) >= 0.9


def test_int8_answers_as_fp32_does(builds, nano, nano_fp32):
    """A sample that catches a broken kernel. benchmarks/accuracy.py measures the whole split."""
    development = read_records(split_path(builds[0], "development"))
    records = list(islice(development, 400))
    assert np.mean(np.equal(answers(nano, records), answers(nano_fp32, records))) >= 0.995
