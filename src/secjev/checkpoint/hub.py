"""Models on the Hugging Face Hub. Its library keeps the files, shows progress and resumes.

Its cache is shared with other programs, and its layout changes. Only the folder that it returns is read, and nothing
in it is ever removed.
"""

import re
import shlex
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
_TIMEOUT_SECONDS = 10


def is_hub_id(name: str) -> bool:
    """A mistyped path below a folder that exists is none, and is not sent anywhere."""
    return bool((found := _HUB_ID.fullmatch(name)) and not Path(found[1]).is_dir())


def hub_folder(name: str, check: Callable[[Path], object]) -> Path:
    """The files of `OWNER/NAME[@REVISION]`. Once they have passed `check`, the network is not asked again."""
    note = cache_path("hub", name)
    if note.exists() and _is_whole(folder := Path(note.read_text(encoding="utf-8"))):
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
        for file, checksum in _checksums(repository, folder.name).items():
            if (folder / file).is_file() and sha256(folder / file) != checksum:
                again = shlex.join(["hf", "download", repository, file, "--revision", folder.name, "--force-download"])
                raise CheckpointError(f"{folder / file} doesn't have the Hub's checksum. Fetch it again with: {again}")
        check(folder)
    with replaced_file(note) as draft:
        draft.write_text(str(folder), encoding="utf-8")
    return folder


def _is_whole(folder: Path) -> bool:
    """Its files are links, whose targets a clean-up of the Hub's cache may have removed."""
    return folder.is_dir() and all(path.exists() for path in folder.iterdir())


def _checksums(repository: str, commit: str) -> dict[str, str]:
    """The SHA-256 of each large file. There are none without the Hub, and its cache may still have the files."""
    from huggingface_hub import model_info

    try:
        files = model_info(repository, revision=commit, files_metadata=True, timeout=_TIMEOUT_SECONDS).siblings
    except Exception:
        return {}
    return {file.rfilename: file.lfs.sha256 for file in files or () if file.lfs}
