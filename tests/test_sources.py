"""Downloads, archives and checkpoints that must be refused. Every server here is on loopback."""

import hashlib
import io
import json
import os
import shutil
import tarfile
from types import SimpleNamespace

import pytest
import torch
from decoders import REQUEST, make_base
from serving import scripted_server

import secjev
from secjev.checkpoint import download, sources
from secjev.checkpoint.cache import cache_path
from secjev.checkpoint.sources import find_checkpoint

PATH = "/v1.0.0/SecJev-0.8B-v1.0.0.tar.gz"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SECJEV_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(download, "_PAUSES", (0, 0))
    return tmp_path / "cache"


@pytest.fixture
def folder(decoder_checkpoint, tmp_path):
    return shutil.copytree(decoder_checkpoint("hybrid"), tmp_path / "SecJev-0.8B")


def left_in(cache):
    return [path for path in cache.glob("*/*") if path.parent.name != "locks"]


def archived(folder, *extra):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        tar.add(folder, folder.name)
        for member in extra:
            tar.addfile(member)
    return buffer.getvalue()


@pytest.fixture
def server(folder, monkeypatch):
    server = SimpleNamespace(content=archived(folder), cuts=[], ranges=[], resumes=True)

    def reply(request):
        server.ranges.append(wanted := request.headers["Range"])
        if request.path != PATH:
            return 404, b""
        start = int((wanted or "=0").partition("=")[2].rstrip("-")) if server.resumes else 0
        sent = server.content[start : server.cuts.pop(0) if server.cuts else None]
        return 206 if start else 200, sent, {"Content-Length": len(server.content) - start}

    with scripted_server(reply) as (server.url, _):
        monkeypatch.setattr(sources, "_DOWNLOADS", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(sources.RELEASES, "secjev-0.8b", ("v1.0.0", hashlib.sha256(server.content).hexdigest()))
        yield server


def test_a_release_is_downloaded_once_with_its_terms(server, folder, capsys):
    model = secjev.load("secjev-0.8b", precision="fp32")
    assert "own agreement" in capsys.readouterr().err
    assert model.ask(**REQUEST) == secjev.load(folder, precision="fp32").ask(**REQUEST) | {"model": "secjev-0.8b"}
    assert secjev.load("secjev-0.8b", precision="fp32").name == "secjev-0.8b"
    assert len(server.ranges) == 1


@pytest.mark.parametrize("resumes", [True, False])
def test_a_download_goes_on_after_an_interruption_and_after_a_dropped_connection(server, resumes):
    part = cache_path("downloads", server.url + PATH)
    part.parent.mkdir(parents=True)
    part.write_bytes(server.content[:1_000])
    server.cuts, server.resumes = [5_000], resumes
    assert (find_checkpoint("secjev-0.8b") / "head.pt").exists()
    assert (server.ranges, part.exists()) == (["bytes=1000-", "bytes=5000-"], False)


def test_failed_downloads_leave_nothing(server, cache, monkeypatch):
    def refused(name, words):
        with pytest.raises(secjev.CheckpointError, match=words):
            secjev.load(name)
        assert not left_in(cache)

    refused("secjev-2b", "404")
    server.cuts = [5_000] * 9
    refused("secjev-0.8b", "connection closed after 5,000 of")
    server.cuts, server.content = [], server.content[:-6] + bytes(6)
    refused("secjev-0.8b", "is not the published file")
    monkeypatch.setitem(sources.RELEASES, "secjev-0.8b", ("v1.0.0", None))
    refused("secjev-0.8b", "can't be unpacked.*CRC")


def member(name, link=None):
    info = tarfile.TarInfo(name)
    if link:
        info.type, info.linkname = tarfile.SYMTYPE, link
    return info


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (member("../../../escaped"), "outside"),
        (member("a/../../escaped"), "outside"),
        (member("escaped", ".."), "link"),
    ],
)
def test_an_archive_that_reaches_outside_is_refused(folder, tmp_path, cache, entry, words):
    (tmp_path / "model.tar.gz").write_bytes(archived(folder, entry))
    with pytest.raises(secjev.CheckpointError, match=f"model.tar.gz is unsafe.*{words}"):
        secjev.load(tmp_path / "model.tar.gz")
    assert not left_in(cache)
    assert not list(tmp_path.rglob("escaped"))


def test_an_archives_own_checksums_are_checked(folder, tmp_path, cache):
    (folder / "files.json").write_text(json.dumps({"head.pt": "0" * 64}))
    (tmp_path / "model.tgz").write_bytes(archived(folder))
    with pytest.raises(secjev.CheckpointError, match=r"model.tgz: head\.pt is damaged"):
        secjev.load(tmp_path / "model.tgz")
    assert not left_in(cache)


def test_a_pickle_that_holds_code_is_refused(folder, tmp_path, cache):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"head": Code()}, folder / "head.pt")
    (tmp_path / "model.tar.gz").write_bytes(archived(folder))
    for model in (folder, tmp_path / "model.tar.gz"):
        with pytest.raises(secjev.CheckpointError, match=r"head\.pt is refused: it holds code"):
            secjev.load(model)
    assert not (tmp_path / "ran").exists()
    assert not left_in(cache)


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        ("llama", {}, "it has no layers.0.linear_attn"),
        ("hybrid", {"hidden_size": 32}, "width of 32"),
        ("hybrid", {"vocab_size": 100}, "fewer tokens"),
        (
            "hybrid",
            {"num_hidden_layers": 6, "layer_types": ["linear_attention", "full_attention", "linear_attention"] * 2},
            "6 layers",
        ),
    ],
)
def test_a_wrong_base_is_refused(folder, tmp_path, cache, kind, changes, words):
    with pytest.raises(secjev.CheckpointError, match=f"is the wrong base: .*{words}"):
        secjev.load(folder, base=make_base(tmp_path / "other", kind, **changes))
    assert not left_in(cache)


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("head.pt", {"option_isolation": True}, "option_isolation"),
        ("head.pt", {"temperature": float("nan")}, "temperature"),
        ("head.pt", {"secjev": {"version": 2}}, "secjev.version"),
        ("head.pt", {"base": "no such folder"}, "--base"),
        ("adapter_config.json", {"use_dora": True}, "use_dora"),
        ("adapter_config.json", {"r": 8}, "rank 8"),
        *((name, None, name.partition(".")[0]) for name in ("head.pt", "adapter_model.safetensors", "tokenizer.json")),
    ],
)
def test_a_damaged_or_unsupported_checkpoint_names_the_cause(folder, name, change, words):
    path = folder / name
    if change is None:
        path.write_bytes(path.read_bytes()[:200])
    elif name == "head.pt":
        torch.save(torch.load(path) | change, path)
    else:
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(secjev.CheckpointError, match=words):
        secjev.load(folder)


def test_a_whole_backbone_in_the_checkpoint_is_used(folder):
    from peft import PeftModel
    from transformers import AutoModel

    head, adapted = torch.load(folder / "head.pt"), secjev.load(folder, precision="fp32").ask(**REQUEST)
    merged = PeftModel.from_pretrained(AutoModel.from_pretrained(head["base"]), folder).merge_and_unload()
    merged.save_pretrained(folder)
    torch.save(head | {"weights": "full", "base": "gone"}, folder / "head.pt")
    whole = secjev.load(folder, precision="fp32").ask(**REQUEST)
    assert whole["answers"]["open"]["noul"] == pytest.approx(adapted["answers"]["open"]["noul"], abs=2e-4)
