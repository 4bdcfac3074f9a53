"""Models on the Hugging Face Hub. Its library keeps the files, shows progress and resumes."""

import re
from collections.abc import Callable
from pathlib import Path

from secjev.checkpoint.cache import cache_path, sha256
from secjev.extras import needs_extra
from secjev.files import replaced_file
from secjev.protocol.errors import CheckpointError
from secjev.terminal import say

_HUB_ID = re.compile(r"(\w[\w.-]*)/\w[\w.-]*(@[\w./-]+)?", re.ASCII)
_FILES = ["config.json", "manifest.json", "tokenizer*.json", "adapter_config.json", "*.safetensors", "*.index.json"]
_FILES += ["head.pt", "provenance.json", "LICENSE*", "NOTICE*"]
_SHA256_DIGITS = 64


def is_hub_id(name: str) -> bool:
    """A mistyped path below a folder that exists is none, and is not sent anywhere."""
    return bool((found := _HUB_ID.fullmatch(name)) and not Path(found[1]).is_dir())


def hub_folder(name: str, check: Callable[[Path], object]) -> Path:
    """The files of `OWNER/NAME[@REVISION]`. Once they have passed `check`, the network is not asked again."""
    note = cache_path("hub", name)
    if note.exists() and (folder := Path(note.read_text(encoding="utf-8"))).is_dir():
        return folder
    repository, _, revision = name.partition("@")
    with needs_extra("torch"):
        from huggingface_hub import snapshot_download

        say(f"Fetching {name}. Its terms: https://huggingface.co/{repository}")
        try:
            folder = Path(snapshot_download(repository, revision=revision or None, allow_patterns=_FILES))
        except Exception as error:  # its HTTP library's errors have no class in common with its own
            reason = str(error).strip().partition("\n")[0]
            raise CheckpointError(f"{name} is no folder, and can't be fetched from the Hub: {reason}") from None
        for path in folder.iterdir():
            blob = path.resolve()  # the Hub's cache names a large file by its SHA-256
            if len(blob.name) == _SHA256_DIGITS and path.is_symlink() and sha256(blob) != blob.name:
                blob.unlink()
                path.unlink()
                raise CheckpointError(f"{path.name} of {name} had a wrong checksum and was removed: try again")
        check(folder)
    with replaced_file(note) as draft:
        draft.write_text(str(folder), encoding="utf-8")
    return folder
