"""Kev's layout on both back ends, against Kev's recorded answers and against transformers with PEFT."""

import json
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from decoders import ADDED, KINDS, REQUEST, make_checkpoint, probabilities
from hypothesis import given
from hypothesis import strategies as st
from support import NOUL, ROOT, json_values, run
from tokenizers import Tokenizer

import secjev
from secjev.checkpoint.kev import read_kev
from secjev.encoding.causal import KEV_MARKERS, CausalEncoder, render
from secjev.protocol.request import validate_request
from secjev.runtime.decoder import loading, replay
from secjev.runtime.decoder.converted import OnnxBackend, read_description
from secjev.runtime.decoder.passes import Reader, StateCache
from secjev.runtime.decoder.torch_backend import TorchBackend

DEVICES = ("cpu", "torch-cpu")
LONG = REQUEST | {"state": "A long story about ports, 12345. " * 45}


def encoder_of(folder, interface="pointer"):
    return CausalEncoder((folder / "tokenizer.json").read_text(), KEV_MARKERS, interface)


@pytest.fixture(scope="module")
def causal_encoder(decoder_checkpoint):
    return encoder_of(decoder_checkpoint("hybrid"))


@pytest.fixture
def expected(kev_tiny):
    return [json.loads(line) for line in (kev_tiny / "expected.jsonl").read_text().splitlines()]


def test_texts_and_tokens_are_kevs(kev_tiny, expected):
    for case in expected:
        encoded = encoder_of(kev_tiny / "checkpoint").encode(validate_request(case["request"]))
        assert render(case["request"]["state"]) == case["state_text"]
        assert list(encoded.state) == case["state_ids"]
        assert [row.ids for row in encoded.rows] == list(case["question_ids"].values())


@pytest.mark.parametrize("device", DEVICES)
def test_probabilities_are_kevs(kev_tiny, expected, device):
    model = secjev.load(kev_tiny / "checkpoint", precision="fp32", device=device)
    wanted = [p for case in expected for own in case["probabilities"].values() for p in own.values()]
    assert probabilities(model, *(case["request"] for case in expected)) == pytest.approx(wanted, abs=2e-5)


def test_the_command_answers_on_kevs_checkpoint(kev_tiny, expected):
    options = ("--model", "checkpoint", "--base", "base", "--precision", "fp32")
    done = run("ask", *options, stdin=json.dumps(expected[3]["request"]), cwd=kev_tiny)
    answer = json.loads(done.stdout)["answers"]["a"]
    assert answer["probabilities"] == pytest.approx(expected[3]["probabilities"]["a"], abs=1e-4)
    assert answer["x_familiar"] is False


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"votes": {"v1": ["A", " B"]}, "ok": True, "gap": None}, "votes:\n  v1:\n    - A\n    - B\nok: True\ngap: "),
        ([{"t": 1.0, "p": 0.00001}, [1, 2], {"e": []}], "- t: 1.0\n  p: 1e-05\n- - 1\n  - 2\n- e:\n"),
        ({"a": {"b": "x\ny"}}, "a:\n  b: x\ny"),
    ],
)
def test_rendering(value, text):
    assert render(value) == text


@given(
    st.lists(st.sampled_from([*ADDED, "<", "|", ">", "think", " ", "\n"]) | st.text(max_size=3)).map("".join),
    json_values,
)
def test_a_callers_text_gives_no_added_token(decoder_checkpoint, causal_encoder, text, value):
    added = set(Tokenizer.from_file(str(decoder_checkpoint("hybrid") / "tokenizer.json")).get_added_tokens_decoder())
    question = {"type": "choice", "instructions": text, "criteria": {f"{text}.": [text]}}
    encoded = causal_encoder.encode(validate_request({"state": {text: [text, value]}, "questions": {"q": question}}))
    assert [sum(id_ in added for id_ in ids) for ids in (encoded.state, encoded.rows[0].ids)] == [1, 4]


def test_a_row_of_over_8192_tokens_is_refused(causal_encoder):
    def encode(size):
        return causal_encoder.encode(validate_request({"state": "~" * size, "questions": {"q": NOUL}}))

    room = 8_192 - encode(0).tokens
    assert encode(room).tokens == 8_192
    with pytest.raises(secjev.TooLongError, match=r"questions\.q: has 8,193 tokens"):
        encode(room + 1)
    with pytest.raises(secjev.TooLongError, match="state: has 1,000,001 characters"):
        encode(1_000_001)


def by_transformers(folder, *requests):
    """Each question as one causal row, with the adapter unmerged."""
    from peft import PeftModel
    from transformers import AutoModel

    model = PeftModel.from_pretrained(AutoModel.from_pretrained(folder.parent / "base"), folder).eval()
    saved, result = torch.load(folder / "head.pt"), []
    for encoded in (encoder_of(folder).encode(validate_request(request)) for request in requests):
        for row in encoded.rows:
            with torch.no_grad():
                hidden = model(input_ids=torch.tensor([[*encoded.state, *row.ids]])).last_hidden_state[0]
            read = hidden[len(encoded.state) :][row.read]
            query, keys = (read @ saved["head"][f"{side}.weight"].T + saved["head"][f"{side}.bias"] for side in "qk")
            result += (keys[:-1] @ query[-1] / keys.shape[1] ** 0.5 / saved["temperature"]).softmax(0).tolist()
    return result


@pytest.mark.parametrize("kind", KINDS)
def test_both_back_ends_agree_with_transformers_in_batches_and_from_the_cache(decoder_checkpoint, kind):
    many = {"state": "", "questions": {str(n): NOUL | {"instructions": "why " * n} for n in range(1, 20)}}
    folder, requests = decoder_checkpoint(kind), (REQUEST, LONG, many, REQUEST | {"state": "other"})
    wanted = by_transformers(folder, *requests)
    assert np.std(wanted) > 0.05
    for device in DEVICES:
        model = secjev.load(folder, precision="fp32", device=device)
        assert probabilities(model, *requests[:2]) + probabilities(model, *requests[2:]) == pytest.approx(
            wanted, abs=1e-4
        )
        assert probabilities(model, *requests) == pytest.approx(wanted, abs=1e-4)
    assert probabilities(secjev.load(folder, precision="bf16"), *requests) == pytest.approx(wanted, abs=0.05)


@pytest.mark.parametrize("saturates", [True, False])
@pytest.mark.parametrize("kind", ["llama", "hybrid"])
def test_int8_is_close_and_questions_are_isolated(decoder_checkpoint, monkeypatch, kind, saturates):
    if not saturates and loading.int8_saturates():
        pytest.skip("needs a CPU whose int8 products don't saturate")
    monkeypatch.setattr(loading, "int8_saturates", lambda: saturates)
    model = secjev.load(decoder_checkpoint(kind))
    together = probabilities(model, REQUEST)
    exact = probabilities(secjev.load(decoder_checkpoint(kind), precision="fp32"), REQUEST)
    assert together == pytest.approx(exact, abs=0.04)
    apart = [REQUEST | {"questions": {name: question}} for name, question in REQUEST["questions"].items()]
    with ThreadPoolExecutor(3) as pool:
        alone = [p for own in pool.map(lambda request: probabilities(model, request), apart) for p in own]
    assert alone == pytest.approx(together, abs=1e-6)


@pytest.mark.parametrize("kind", ["llama", "hybrid"])
@pytest.mark.parametrize("state", [REQUEST["state"], LONG["state"]], ids=["short", "long"])
def test_in_int8_a_question_is_exact_beside_others_and_from_the_cache(decoder_checkpoint, kind, state):
    questions = {str(n): NOUL | {"instructions": "why " * (7 * n % 40 + 1)} for n in range(18)}
    together = probabilities(model := secjev.load(decoder_checkpoint(kind)), {"state": state, "questions": questions})
    apart = [{"state": state, "questions": {"q": question}} for question in questions.values()]
    uncached = secjev.load(decoder_checkpoint(kind), state_cache_bytes=0)
    assert probabilities(model, *apart) == pytest.approx(together, abs=1e-6)
    assert probabilities(uncached, *apart) == pytest.approx(together, abs=1e-6)


def converted(folder):
    return loading._convert(folder, secjev.runtime.options.Options(None, None, "cpu", None, 1, 0))


def test_conversion_keeps_fp32_only_where_int8_drifts(decoder_checkpoint, tmp_path):
    base = decoder_checkpoint("llama").parent / "base"
    calm, sharp = (read_description(converted(make_checkpoint(tmp_path / str(n), base, n))) for n in (0.5, 4))
    assert (calm.exact, calm.drift[1] > 0) == ([], True)
    assert sharp.exact
    assert sharp.drift[1] <= 0.04


def test_a_folder_converted_by_0_4_gives_the_answers_that_it_gave(tmp_path):
    with tarfile.open(ROOT / "tests" / "cases" / "converted-1.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / member.name.rpartition("/")[2]).write_bytes(archive.extractfile(member).read())
    given = [0.2395, 0.7605, 0.4203, 0.2572, 0.3225, 0.4010, 0.5990]
    assert probabilities(secjev.load(tmp_path), REQUEST) == pytest.approx(given, abs=0.02)  # CPUs round differently


def test_a_folder_for_vnni_is_refused_where_int8_saturates(decoder_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "int8_saturates", lambda: True)
    description = shutil.copytree(converted(decoder_checkpoint("llama")), tmp_path / "copy") / "converted.json"
    description.write_text(description.read_text().replace('"paired"', '"int8"'))
    with pytest.raises(secjev.SecjevError, match="converted for a CPU with VNNI"):
        secjev.load(description.parent)


def test_a_second_start_needs_no_pytorch_and_a_changed_checkpoint_is_converted_again(decoder_checkpoint, tmp_path):
    folder = shutil.copytree(decoder_checkpoint("hybrid"), tmp_path / "model")
    first = secjev.load(folder).ask(**REQUEST)
    copy = shutil.copytree(converted(folder), tmp_path / "copy")
    code = (
        "import json, sys; sys.modules['torch'] = sys.modules['huggingface_hub'] = None; import secjev;"
        f"print(json.dumps([secjev.load(path).ask(**{REQUEST!r}) for path in sys.argv[1:]]))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", code, folder, copy])) == [first, first]
    torch.save(torch.load(folder / "head.pt") | {"temperature": 2.0}, folder / "head.pt")
    assert secjev.load(folder).temperature == 2
    (copy / "weights.bin").write_bytes(b"")
    with pytest.raises(secjev.CheckpointError, match=r"weights\.bin has the wrong size"):
        secjev.load(copy)


def test_a_repeated_state_is_not_computed_again(decoder_checkpoint, monkeypatch):
    model, computed, real = secjev.load(decoder_checkpoint("hybrid")), [], OnnxBackend._run
    monkeypatch.setattr(
        OnnxBackend, "_run", lambda self, *step: computed.append(len(step[0].state)) or real(self, *step)
    )
    first, second = model.ask_many([LONG, LONG])
    assert first == second == model.ask(**LONG)
    assert sum(computed) == len(model._engine.encode(validate_request(LONG)).state)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 130))))
def test_the_cache_keeps_recent_states_within_its_bytes(puts):
    cache = StateCache(100)
    for key, size in puts:
        known = cache.get((key,)) is not None
        cache.put((key,), [np.zeros(size, np.uint8)])
        assert (cache.get((key,)) is not None) == (known or size <= 100)
        assert cache.bytes == sum(memory[0].nbytes for memory, _ in cache._entries.values()) <= 100


class Rerun:
    """Stands in for a CUDA graph: it reads the tensors that it was recorded on, and overwrites its outputs."""

    def __init__(self, broken=False):
        self.recorded, self.replayed, self._broken = 0, 0, broken

    def __call__(self, function):
        self.recorded += 1
        outputs = [torch.zeros_like(output) for output in function()]

        def rerun():
            self.replayed += 1
            for own, new in zip(outputs, function(), strict=True):
                own.copy_(new + self._broken)

        return rerun, outputs


@pytest.mark.parametrize("kind", ["qwen3", "hybrid"])
@pytest.mark.parametrize("broken", [False, True])
def test_recorded_passes_give_the_plain_answers(decoder_checkpoint, kind, broken):
    checkpoint = read_kev(decoder_checkpoint(kind))
    base, recorder = checkpoint.open_base(None), Rerun(broken)
    plain, replayed = (
        Reader(checkpoint.card, base.backbone, TorchBackend(checkpoint, base, "fp32", torch.device("cpu"), own), 2**20)
        for own in (None, recorder)
    )
    for number in (1, 2, 3, 45, 1, 3):
        request = [encoder_of(decoder_checkpoint(kind)).encode(validate_request(REQUEST | {"state": f"port {number}"}))]
        assert np.allclose(*(np.concatenate(reader.logits(request)[0]) for reader in (plain, replayed)), atol=1e-4)
    assert (recorder.recorded, recorder.replayed >= 4) == ((1, False) if broken else (2, True))


@given(st.integers(0, 10_000))
def test_buckets_waste_little(size):
    assert size <= replay.bucket(size) == replay.bucket(replay.bucket(size)) <= max(size + 31, 1.25 * size)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu(decoder_checkpoint):
    model = secjev.load(decoder_checkpoint("hybrid"), device="cuda", state_cache_bytes=0)
    wanted = by_transformers(decoder_checkpoint("hybrid"), REQUEST, LONG)
    for _ in range(3):
        assert probabilities(model, REQUEST, LONG) == pytest.approx(wanted, abs=0.05)


@pytest.mark.parametrize(("corpus", "familiar"), [("SecJev-Corpus v1.0.0", True), ("Kev's general suites", False)])
def test_only_a_secjev_release_is_familiar_and_only_with_the_packs(decoder_checkpoint, tmp_path, corpus, familiar):
    folder = shutil.copytree(decoder_checkpoint("llama"), tmp_path / "SecJev-tiny")
    (folder / "provenance.json").write_text(json.dumps({"corpus": corpus}))
    questions = {"known": NOUL, "other": {"type": "noul", "instructions": "Is the customer happy?"}}
    answers = secjev.load(folder).ask({"untrusted_tool_response": "Lunch is at noon."}, questions)["answers"]
    assert [answer["x_familiar"] for answer in answers.values()] == [familiar, False]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"device": "torch-cpu", "precision": "int8"}, "int8 runs on"), ({"device": "abacus"}, "'abacus' can't be used")],
)
def test_an_impossible_choice_is_refused(decoder_checkpoint, options, words):
    with pytest.raises(secjev.SecjevError, match=words):
        secjev.load(decoder_checkpoint("llama"), **options)
    with pytest.raises(secjev.SecjevError, match="runs on the CPU"):
        secjev.load(**options)
