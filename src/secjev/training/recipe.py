"""Training recipes. docs/training.md describes every key."""

from pathlib import Path
from typing import Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from secjev.encoding.causal import Interface
from secjev.protocol.errors import DataError
from secjev.toml import read_toml

Draw = Literal["attacks", "harmless", "off_topic", "foreign", "native", "name", "documents", "mined"]
WordingDraw = Literal[
    "questions",
    "options",
    "policies",
    "composed_questions",
    "extended_questions",
    "composed_options",
    "composed_policies",
]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Lora(_Section):
    rank: PositiveInt = 16
    alpha: PositiveFloat = 32
    dropout: float = Field(default=0.05, ge=0, lt=1)


class Schedule(_Section):
    """How one run learns, whatever the model."""

    held_out_scenes: PositiveInt = 2_000
    epochs: PositiveInt = 3
    scenes_per_step: PositiveInt = 8
    hardest_share: float = Field(1, gt=0, le=1)
    optimizer: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 1e-4
    warmup: float = Field(0.05, ge=0, le=1)
    final_rate: float = Field(0.1, ge=0, le=1)
    weight_decay: float = Field(0.01, ge=0)
    evaluations: PositiveInt = 3
    save_every_steps: PositiveInt = 100
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    seed: NonNegativeInt = 0


class Recipe(Schedule):
    """Paths are relative to the working directory."""

    data: Path
    out: Path
    general: Path | None = None
    name: str | None = Field(None, min_length=1)
    start: str | None = None
    base: str | None = None
    state_layers: PositiveInt | None = None
    scenes: dict[str, NonNegativeInt] | None = None
    repeats: dict[str, PositiveInt] = {}
    questions_per_scene: PositiveInt | None = None
    lengthened: float = Field(0, ge=0, le=1)
    lora: Lora | None = None
    interface: Interface = "pointer"
    gradient_checkpointing: bool = False

    @model_validator(mode="after")
    def _state_layers_need_a_base(self) -> Self:
        if self.state_layers and (self.start or not self.base):
            raise ValueError("`state_layers` goes with `base`: a checkpoint keeps its own")
        return self

    def refuse(self, model: str, *keys: str) -> None:
        """Raise if one of these keys, which `model` has no use for, is off its default."""
        for key in keys:
            if getattr(self, key) != type(self).model_fields[key].default:
                raise DataError(f"the recipe sets `{key}`, which doesn't apply to {model}")


class Stage(Schedule):
    """One run of a lookout's gate, or of its reader."""

    part: Literal["gate", "reader"]
    draws: dict[Draw, PositiveInt]
    repeats: dict[str, PositiveInt] = {}
    mined_from: NonNegativeInt = 0
    frozen_layers: NonNegativeInt = 0
    epochs: PositiveInt = 1
    evaluations: PositiveInt = 1


class LookoutRecipe(_Section):
    kind: Literal["lookout"]
    data: Path
    out: Path
    name: str | None = Field(None, min_length=1)
    start: str = "lookout"
    base: str | None = None
    vocabulary: PositiveInt = 72_000
    gate_share: float = Field(0.12, gt=0, le=1)
    false_alarms: float = Field(0.01, gt=0, lt=0.5)
    strict_false_alarms: float = Field(0.03, gt=0, lt=0.5)
    stages: list[Stage] = []
    averaged: list[PositiveInt] = []

    @model_validator(mode="after")
    def _averaged_stages_exist(self) -> Self:
        if max(self.averaged, default=0) > len(self.stages):
            raise ValueError(f"`averaged` names stage {max(self.averaged)}, but there are {len(self.stages)}")
        return self


class InterpreterRecipe(Schedule):
    kind: Literal["interpreter"]
    out: Path
    start: str | None = None
    base: str | None = None
    draws: dict[WordingDraw, PositiveInt]
    misread: dict[str, float] = {"question": 0.005, "option": 0.02, "policy": 0.02, "case": 0.025}
    epochs: PositiveInt = 1


class _Kind(BaseModel):
    kind: Literal["lookout", "interpreter"] | None = None


def read_recipe(path: Path) -> Recipe | LookoutRecipe | InterpreterRecipe:
    match read_toml(path, _Kind).kind:
        case "lookout":
            return read_toml(path, LookoutRecipe)
        case "interpreter":
            return read_toml(path, InterpreterRecipe)
    return read_toml(path, Recipe)
