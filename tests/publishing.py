"""The paper's model as it is published, behind a loopback stand-in for the Hub, its Xet storage and GitHub.

`benchmarks/first_run.py` uses it at full size. Xet's formats are those of https://huggingface.co/docs/xet.
"""

import hashlib
import json
import math
import os
import subprocess
import sys
import tarfile
import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlsplit

import torch
from safetensors.torch import load_file, save_file
from serving import scripted_server

from secjev.checkpoint.cache import sha256

BASE, COMMIT = "Qwen/Qwen3.5-0.8B-Base", "dc7cdfe2ee4154fa7e30f5b51ca41bfa40174e68"
ARCHIVE = "v1.0.0/SecJev-0.8B-v1.0.0.tar.gz"
_CHUNK, _CHUNKS = 2**16, 512  # bytes, and chunks in one of Xet's containers
_CHUNK_HEADER = 8


def publish(checkpoint, base, site, shards):
    """Lay out a checkpoint and its text-only base as the authors have: an archive, and a multimodal base in shards."""
    (repository := site / BASE).mkdir(parents=True)
    config = {
        "model_type": "qwen3_5",
        "architectures": ["Qwen3_5ForConditionalGeneration"],
        "text_config": json.loads((base / "config.json").read_text()),
        "vision_config": {"model_type": "qwen3_5", "depth": 1},
    }
    tensors = {"model.visual.pos_embed.weight": torch.zeros(4, 4), "mtp.norm.weight": torch.zeros(4)}
    for name, tensor in load_file(base / "model.safetensors").items():
        exact = name.endswith(("A_log", "linear_attn.norm.weight"))
        own = name.removeprefix("model.").removeprefix("language_model.")
        tensors[f"model.language_model.{own}"] = tensor.float() if exact else tensor.bfloat16()
    files = [f"model.safetensors-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
    places = {name: files[n % shards] for n, name in enumerate(tensors)}
    for file in files:
        save_file({name: tensors[name] for name in tensors if places[name] == file}, repository / file)
    (repository / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (repository / "config.json").write_text(json.dumps(config))
    (repository / "tokenizer.json").write_bytes((base / "tokenizer.json").read_bytes())
    (repository / "preprocessor_config.json").write_text("{}")

    head = torch.load(checkpoint / "head.pt") | {"base": BASE, "base_revision": COMMIT}
    torch.save(head, checkpoint / "head.pt")
    (checkpoint / "provenance.json").write_text(json.dumps({"corpus": "SecJev-Corpus v1.0.0"}))
    (checkpoint / "files.json").write_text(json.dumps({path.name: sha256(path) for path in checkpoint.iterdir()}))
    (site / ARCHIVE).parent.mkdir()
    with tarfile.open(site / ARCHIVE, "w:gz", compresslevel=1) as tar:
        tar.add(checkpoint, "SecJev-0.8B")


def _entry(path):
    """As in the Hub's listing of a repository. Like a real Xet hash, this one is not the file's SHA-256."""
    size, checksum = path.stat().st_size, sha256(path)
    entry = {"type": "file", "path": path.name, "rfilename": path.name, "size": size, "oid": checksum[:40]}
    if path.suffix not in (".safetensors", ".pt"):
        return entry
    lfs = {"oid": checksum, "sha256": checksum, "size": size, "pointerSize": 134}
    return entry | {"lfs": lfs, "xetHash": hashlib.sha256(checksum.encode()).hexdigest()}


def _reply(site, request):
    site.requests += 1
    match urlsplit(request.path).path.split("/")[1:]:
        case ["api", "models", owner, name, "revision", _] | ["api", "models", owner, name]:
            return 200, {"id": f"{owner}/{name}", "sha": COMMIT, "siblings": site.listings[owner, name]}
        case ["api", "models", owner, name, "tree", _]:
            return 200, site.listings[owner, name]
        case ["api", "models", _, _, "xet-read-token", _]:
            token = {"X-Xet-Access-Token": "none", "X-Xet-Token-Expiration": int(time.time()) + 3_600}
            return 200, {}, token | {"X-Xet-Cas-Url": site.url}
        case [owner, name, "resolve", _, file]:
            [entry] = (entry for entry in site.listings[owner, name] if entry["path"] == file)
            etag = entry.get("lfs", entry)["oid"]
            return 200, (site.folder / owner / name / file).read_bytes(), {"X-Repo-Commit": COMMIT, "ETag": etag}
        case ["v1", "reconstructions", xet]:
            return _reconstruction(site, xet, request.headers.get("Range", "bytes=0-"))
        case ["xorbs", xet, first, count]:
            with site.by_xet[xet].open("rb") as file:
                file.seek(int(first) * _CHUNK)
                chunks = [file.read(_CHUNK) for _ in range(int(count))]
            # Before each: a version, its stored length, no compression, and its length.
            return 206, b"".join(2 * (b"\0" + len(c).to_bytes(3, "little")) + c for c in chunks)
        case ["releases", tag, file]:
            return 200, (site.folder / tag / file).read_bytes()
    return 404, b""


def _reconstruction(site, xet, wanted):
    size = site.by_xet[xet].stat().st_size
    start, _, last = wanted.removeprefix("bytes=").partition("-")
    if int(start) >= size:
        return 416, b""
    end, terms, places = math.ceil(min(int(last or size) + 1, size) / _CHUNK), [], {}
    for first in range(int(start) // _CHUNK, end, _CHUNKS):
        count = min(_CHUNKS, end - first)
        length = min(count * _CHUNK, size - first * _CHUNK)
        url, chunks = f"{site.url}/xorbs/{xet}/{first}/{count}", {"start": 0, "end": count}
        terms.append({"hash": hashlib.sha256(url.encode()).hexdigest(), "unpacked_length": length, "range": chunks})
        stored = {"start": 0, "end": length + count * _CHUNK_HEADER - 1}
        places[terms[-1]["hash"]] = [{"range": chunks, "url": url, "url_range": stored}]
    return 200, {"offset_into_first_range": int(start) % _CHUNK, "terms": terms, "fetch_info": places}


@contextmanager
def hosting(folder):
    """Serve the archive, and each `OWNER/NAME` in the folder. The site has its `url`, and counts its `requests`."""
    site = SimpleNamespace(folder=folder, requests=0)
    with scripted_server(partial(_reply, site)) as (site.url, _):
        site.listings = {path.parts[-2:]: list(map(_entry, path.iterdir())) for path in folder.glob("*/*/")}
        site.by_xet = {
            entry["xetHash"]: folder.joinpath(*repository, entry["path"])
            for repository, entries in site.listings.items()
            for entry in entries
            if "lfs" in entry
        }
        yield site


def as_new_user(site, home, *command, **variables):
    """Run a command with the Hub library's default settings, but for its address and an empty home."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "SECJEV_", "XDG_"))}
    environment = kept | {"HOME": str(home), "HF_ENDPOINT": site.url, "no_proxy": "127.0.0.1"} | variables
    return subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)


def secjev_for(site):
    """The command, with the site in GitHub's place."""
    code = (
        "from secjev.checkpoint import sources; from secjev.cli.main import main;"
        f"sources._DOWNLOADS = '{site.url}/releases';"
        f"sources.RELEASES['secjev-0.8b'] = 'v1.0.0', '{sha256(site.folder / ARCHIVE)}'; main()"
    )
    return sys.executable, "-c", code
