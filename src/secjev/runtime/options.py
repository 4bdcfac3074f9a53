"""How a model is to be run."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from secjev.protocol.errors import SecjevError

Precision = Literal["int8", "bf16", "fp32"]


@dataclass(frozen=True)
class Options:
    base: str | None
    precision: Precision | None  # None: the device's fastest
    device: str
    temperature: float | None
    threads: int
    state_cache_bytes: int

    def __post_init__(self) -> None:
        if self.precision not in (None, *get_args(Precision)):
            raise SecjevError(f"the precision must be int8, bf16 or fp32, not {self.precision!r}")
        if self.temperature is not None and not 1e-6 <= self.temperature < math.inf:
            raise SecjevError(f"the temperature must be a positive number, not {self.temperature}")
        if self.threads < 1:
            raise SecjevError(f"the number of threads must be at least 1, not {self.threads}")
        if self.state_cache_bytes < 0:
            raise SecjevError(f"the state cache can't have {self.state_cache_bytes} bytes")
