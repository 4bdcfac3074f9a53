import functools
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from serving import KEY, serving

import secjev
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import read_checkpoint
from secjev.encoding.encoder import Encoder

os.environ.setdefault("OMP_NUM_THREADS", "1")  # test files run side by side, and waiting threads would spin
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as under `nohup ... &`; commands under test would inherit it
    signal.signal(signal.SIGINT, lambda *_: None)
settings.register_profile("seeded", derandomize=True, max_examples=80, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def nano_checkpoint():
    return read_checkpoint(find_checkpoint("nano"))


@pytest.fixture(scope="session")
def encoder(nano_checkpoint):
    return Encoder(nano_checkpoint.tokenizer_json)


@pytest.fixture(scope="session")
def nano():
    return secjev.load()


@pytest.fixture(scope="session")
def nano_fp32():
    return secjev.load(precision="fp32")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("SECJEV_DATA"):
        pytest.skip("needs the public data: set SECJEV_DATA to its folder")
    return Path(os.environ["SECJEV_DATA"])


@pytest.fixture(scope="session")
def tiny_base(tmp_path_factory, nano_checkpoint):
    """A two-layer BERT with random weights, in the Hugging Face layout."""
    import torch
    from transformers import BertConfig, BertModel

    folder = tmp_path_factory.mktemp("base")
    torch.manual_seed(0)
    config = BertConfig(
        hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64, initializer_range=0.1
    )
    model = BertModel(config)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_text(nano_checkpoint.tokenizer_json, encoding="utf-8")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SECJEV_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(state := tmp_path_factory.mktemp("state")))
        patch.setenv("SECJEV_GUARD_CONFIG", str(state / "guard.toml"))
        (state / "guard.toml").touch()
        yield


@pytest.fixture(scope="session")
def kev_tiny():
    """A reference checkpoint with the answers of Kev's own code. It lies beside the public data."""
    folder = Path(os.environ.get("SECJEV_DATA", "")).parent / "kev-tiny"
    if not folder.is_dir():
        pytest.skip("needs the folder kev-tiny beside SECJEV_DATA")
    return folder


@pytest.fixture(scope="session")
def decoder_checkpoint(tmp_path_factory):
    """From a kind of decoder to a checkpoint in Kev's layout. Its base is the folder `base` beside it."""
    from decoders import make_base, make_checkpoint

    @functools.cache
    def made(kind):
        folder = tmp_path_factory.mktemp(kind)
        return make_checkpoint(folder / "checkpoint", make_base(folder / "base", kind))

    return made


@pytest.fixture(scope="session")
def open_server():
    with serving() as (address, _):
        yield address


@pytest.fixture(scope="session")
def keyed_server():
    with serving(SECJEV_API_KEY=KEY) as (address, _):
        yield address


@pytest.fixture(scope="session")
def guard(nano):
    return secjev.Guard(nano)
