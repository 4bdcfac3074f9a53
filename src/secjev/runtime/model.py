"""A loaded model: requests in, System One responses out."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from secjev.checkpoint.decoder import is_decoder
from secjev.checkpoint.sources import find_checkpoint
from secjev.checkpoint.store import is_lookout, read_checkpoint, read_config
from secjev.protocol.answers import Judgement, Response
from secjev.protocol.errors import SecjevError, located
from secjev.protocol.request import Request, validate_request
from secjev.runtime.detection import Detector
from secjev.runtime.encoder_engine import EncoderEngine
from secjev.runtime.engine import Engine, Judge
from secjev.runtime.escalation import ESCALATION_ERROR, Escalation
from secjev.runtime.lookout.engine import PairEngine
from secjev.runtime.options import Options, Precision
from secjev.runtime.pipeline import Pipeline, Prepared
from secjev.runtime.threads import spread, usable_cpus


def load(
    model: str | os.PathLike[str] = "nano",
    *,
    base: str | os.PathLike[str] | None = None,
    precision: Precision | None = None,
    device: str = "auto",
    temperature: float | None = None,
    threads: int | None = None,
    state_cache_bytes: int = 256 * 2**20,
    escalate_to: "str | os.PathLike[str] | Model | None" = None,
    escalate_below: float = 0.8,
) -> "Model":
    """Load the bundled `nano`, a SecJev release such as `secjev-0.8b`, a Hub id, a folder or an archive.

    `nano` leaves the questions about an injection to the bundled `lookout`, and a lookout leaves all others to `nano`.
    `precision` defaults to int8 on a CPU and bf16 on a GPU. `temperature` replaces all calibration, that of unfamiliar
    questions too; 1 gives the raw probabilities. `threads` defaults to the CPUs that the process may use. `base`,
    `device` and `state_cache_bytes` are for a checkpoint in Kev's layout. A question that is unfamiliar, or whose
    likeliest answer is below `escalate_below`, goes to `escalate_to`: another model, or a System One server's URL.
    """
    threads = usable_cpus() if threads is None else threads
    options = Options(
        None if base is None else os.fspath(base), precision, device, temperature, threads, state_cache_bytes
    )
    engine = _engine(model, options)
    if escalate_to is None:
        return Model(engine, threads=threads)
    from secjev.runtime.remote import RemoteModel, is_url

    target: Judge
    if is_url(escalate_to):
        target = RemoteModel(str(escalate_to), patient=False)
    else:
        target = escalate_to if isinstance(escalate_to, Model) else load(escalate_to, threads=threads)
    return Model(engine, Escalation(engine.name, target, escalate_below), threads)


def _engine(model: str | os.PathLike[str], options: Options) -> Engine:
    folder = find_checkpoint(model)
    if is_decoder(folder):
        from secjev.runtime.decoder.loading import load_decoder

        return load_decoder(folder, None if Path(model).expanduser().exists() else str(model), options)
    if options.base is not None or options.precision == "bf16" or options.device not in ("auto", "cpu"):
        name = read_config(folder)["name"]
        raise SecjevError(f"{name} is whole, and runs on the CPU in int8 or fp32: it takes no base or GPU")
    settings = options.precision or "int8", options.temperature, options.threads
    if model == "nano" or is_lookout(folder):
        return PairEngine(find_checkpoint("lookout") if model == "nano" else folder, folder, *settings)
    return EncoderEngine(read_checkpoint(folder), *settings)


class Model:
    """Made by `load`. One instance can serve many threads."""

    def __init__(self, engine: Engine, escalation: Escalation | None = None, threads: int = 1) -> None:
        self._engine, self.pipeline = engine, Pipeline(engine, escalation)
        self._preparers = min(threads, 2)  # one runs Python while the other waits for the interpreter's network
        self.name, self.released = engine.name, engine.released
        self.precision, self.temperature = engine.precision, engine.temperature

    @property
    def detector(self) -> Detector | None:
        """The lookout that answers this model's questions about an injection, if one does."""
        return self._engine.detector() if isinstance(self._engine, PairEngine) else None

    def warm_up(self) -> None:
        """Prepare now what a first request of each usual size would otherwise wait for."""
        self._engine.warm_up()

    def ask(self, state: Any, questions: Mapping[str, Any]) -> Response:
        """Answer typed questions about one state. A bad request raises `RequestError`."""
        prepared = self.pipeline.prepare(validate_request({"state": state, "questions": questions}))
        return self.pipeline.answer([prepared])[0]

    def ask_many(self, requests: Iterable[dict[str, Any]]) -> list[Response]:
        """Answer requests, each `{"state": ..., "questions": ...}`, in order. All are checked before any runs."""

        def prepare(entry: tuple[int, dict[str, Any]]) -> Prepared:
            with located("requests", entry[0]):
                return self.pipeline.prepare(validate_request(entry[1]))

        return self.pipeline.answer(spread(prepare, list(enumerate(requests)), self._preparers))

    def judge(self, requests: Sequence[Request]) -> list[list[Judgement]]:
        """For each validated request, each question's unrounded probabilities in the order of its options."""
        results = self.pipeline.run(spread(self.pipeline.prepare, requests, self._preparers))
        for note in (note for outputs in results for note in outputs.notes if ESCALATION_ERROR in note):
            raise SecjevError(f"the escalation failed: {note[ESCALATION_ERROR]}")
        return [outputs.judgements for outputs in results]
