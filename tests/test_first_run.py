"""A new user's first run of a published model, through the Hub's own library and Xet. All servers are on loopback."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from decoders import REQUEST
from publishing import BASE, COMMIT, as_new_user, hosting, publish, secjev_for
from support import NOUL

import secjev

FETCH = (sys.executable, "-c", "import sys; from secjev.checkpoint.hub import *; print(hub_folder(sys.argv[1], str))")


@pytest.fixture(scope="module")
def site(decoder_checkpoint, tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("site"), decoder_checkpoint("hybrid")
    publish(shutil.copytree(made, folder / "owner" / "kev"), made.with_name("base"), folder, shards=2)
    shutil.copytree(folder / BASE, folder / "owner" / "twin")
    with hosting(folder) as site:
        yield site


def test_a_release_and_its_base_are_fetched_converted_and_never_asked_for_again(site, tmp_path):
    request = REQUEST | {"questions": REQUEST["questions"] | {"injection": NOUL}}
    (tmp_path / "request.json").write_text(json.dumps(request))
    command = *secjev_for(site), "ask", "--model", "secjev-0.8b", tmp_path / "request.json"
    first = as_new_user(site, tmp_path, *command)
    assert first.returncode == 0, first.stderr
    wanted = secjev.load(site.folder / "owner" / "kev", base=site.folder / BASE).ask(**request)["answers"]
    assert json.loads(first.stdout)["answers"] == wanted
    shards = list((tmp_path / ".cache/huggingface/hub").glob(f"models--Qwen*/snapshots/{COMMIT}/*.safetensors"))
    assert {shard.resolve().name in site.by_xet for shard in shards} == {True}  # they are in the shared store
    requests, second = site.requests, as_new_user(site, tmp_path, *command)
    assert (second.stdout, second.stderr, site.requests) == (first.stdout, "", requests)


def test_a_damaged_file_is_named_with_its_remedy_and_nothing_is_removed(site, tmp_path):
    twin = Path(as_new_user(site, tmp_path, *FETCH, "owner/twin@v2").stdout.strip())
    shard = min(twin.glob("*.safetensors"))
    sound = shard.read_bytes()
    shard.chmod(0o600)
    shard.write_bytes(sound[:-1] + bytes([sound[-1] ^ 1]))
    refusal = as_new_user(site, tmp_path, *FETCH, BASE).stderr.splitlines()[-1]
    assert f"{shard.name} doesn't have the Hub's checksum" in refusal
    assert shard.exists()
    program, *arguments = shlex.split(refusal.partition("again with: ")[2])
    assert as_new_user(site, tmp_path, Path(sys.executable).with_name(program), *arguments).returncode == 0
    assert (as_new_user(site, tmp_path, *FETCH, BASE).returncode, shard.read_bytes()) == (0, sound)


def test_a_file_that_has_left_the_shared_store_is_fetched_again_and_a_whole_cache_needs_no_hub(site, tmp_path):
    folder = Path(as_new_user(site, tmp_path, *FETCH, BASE).stdout.strip())
    (shard := min(folder.glob("*.safetensors"))).resolve().unlink()
    assert (as_new_user(site, tmp_path, *FETCH, BASE).returncode, shard.exists()) == (0, True)
    assert as_new_user(site, tmp_path, *FETCH, f"{BASE}@{COMMIT}", HF_HUB_OFFLINE="1").stdout.strip() == str(folder)


def test_a_hub_id_is_fetched_once_and_a_mistyped_path_never(decoder_checkpoint, monkeypatch):
    folder, calls = decoder_checkpoint("hybrid"), []
    monkeypatch.setattr("secjev.checkpoint.hub._checksums", lambda *_: {})
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *a, revision, **_: calls.append((*a, revision)) or folder
    )
    assert [secjev.load("owner/kev@v2", precision="fp32").name for _ in range(2)] == ["owner/kev@v2"] * 2
    monkeypatch.chdir(folder.parent)
    with pytest.raises(secjev.CheckpointError, match="no model at"):
        secjev.load("checkpoint/mistyped")
    assert calls == [("owner/kev", "v2")]
