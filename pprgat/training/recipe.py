"""Recipes: every setting of a run, read from small TOML files."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from pprcore._helpers import checks
from pprgat.names import MODELS

Share = Annotated[float, Field(ge=0, lt=1)]
Layers = Annotated[int, Field(ge=0, le=64)]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ColumnSettings(_Settings):
    scaling: Literal["auto", "none", "l1", "l2", "standard"] = "l1"
    equalize: bool = False


class PPRSettings(_Settings):
    mode: Literal["topk", "local", "union"] = "topk"
    alpha: float = 0.25
    eps: Literal["auto"] | float = "auto"
    k: PositiveInt = 32
    normalization: Literal["row", "sym", "col"] = "sym"


class ModelSettings(_Settings):
    architecture: Literal["pprgat", "mixed", "gat", "appnp", "pprgo", "mlp"] = "pprgat"
    v2: bool = False
    prior: bool = True
    kernel: Literal["auto", "native", "triton", "portable"] = "auto"
    dense_layers: Layers = 0
    attention_layers: Layers = 2
    output_layers: Layers = 0
    steps: Annotated[int, Field(ge=1, le=1000)] = 10
    hidden: Annotated[int, Field(ge=1, le=2**14)] = 64
    heads: PositiveInt = 8
    out_heads: Annotated[int, Field(ge=1, le=256)] = 1
    skip: bool = False
    residual: bool = False
    norm: bool = False
    activation: Literal["elu", "relu"] = "elu"
    input_dropout: Share = 0.6
    dropout: Share = 0.6
    attention_dropout: Share = 0.6


class MixedSettings(_Settings):
    """What only the architecture "mixed" has."""

    edge_layers: Layers = 0
    edge_weights: Literal["mean", "sym"] = "mean"
    batch_norm: bool = False
    degrees: bool = False
    links: bool = False
    nearby_labels: Annotated[int, Field(ge=0, le=3)] = 0
    masked_labels: Share = 0.0


class TrainingSettings(_Settings):
    batch_size: PositiveInt | None = None
    epochs: PositiveInt = 1000
    patience: PositiveInt = 100
    validate_every: PositiveInt = 10
    optimizer: Literal["adam", "muon"] = "adam"
    lr: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 5e-4
    attention_decay: NonNegativeFloat = 0.0
    lasso: NonNegativeFloat = 0.0
    clip: NonNegativeFloat = 0.0
    anneal: bool = False
    averaging: Share = 0.0
    mixed_precision: bool = False

    consistency: NonNegativeFloat = 0.0
    samples: PositiveInt = 2
    temperature: PositiveFloat = 0.5
    confidence: Share = 0.0
    ramp_epochs: PositiveInt = 100
    unlabelled: PositiveInt = 512


class Recipe(TrainingSettings, MixedSettings, ModelSettings, PPRSettings, ColumnSettings):
    """All the parts, as one flat table. docs/training.md explains each field."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Recipe":
        try:
            recipe = cls(**settings)
        except ValidationError as error:
            problems = (
                f"{problem['loc'][0]} is not a setting (see docs/training.md)"
                if problem["type"] == "extra_forbidden"
                else f"{problem['loc'][0]} = {problem['input']!r}: {problem['msg']}"
                for problem in error.errors()
            )
            raise ValueError("; ".join(problems)) from None
        if recipe.has_attention and recipe.hidden % recipe.heads:
            raise ValueError(f"hidden = {recipe.hidden} must be a multiple of heads = {recipe.heads}")
        if recipe.has_attention and not recipe.attention_layers:
            raise ValueError(f"attention_layers must be at least 1 for {recipe.architecture}")
        mixed_only = recipe.model_dump(include=set(MixedSettings.model_fields), exclude_defaults=True)
        if mixed_only and recipe.architecture != "mixed":
            raise ValueError(f'{min(mixed_only)} is a setting of architecture = "mixed" only')
        return recipe

    def changed(self, **settings: Any) -> "Recipe":
        return self.of(self.model_dump() | settings)

    @property
    def has_attention(self) -> bool:
        return self.architecture in ("pprgat", "gat") or (self.architecture == "mixed" and self.attention_layers > 0)

    @property
    def reads_ppr(self) -> bool:
        return self.architecture == "pprgo" or (self.has_attention and self.architecture != "gat")

    @property
    def channels(self) -> int:
        """The hidden width per head."""
        return self.hidden // self.heads if self.has_attention else self.hidden

    def network(self) -> dict[str, Any]:
        """The options of either backend's ``PPRGAT``; without attention, they make it an MLP."""
        layers = ("dense_layers", "attention_layers", "output_layers")
        names = {*layers, "heads", "out_heads", "v2", "prior", "kernel", "skip", "residual", "norm", "activation"}
        options = self.model_dump(include=names | {"input_dropout", "dropout", "attention_dropout"})
        if not self.has_attention:
            options |= dict.fromkeys(layers, 0) | {"dense_layers": sum(map(options.__getitem__, layers)), "heads": 1}
        return options

    @property
    def hops(self) -> int:
        """How many times the model reads its neighbours."""
        layers = max(self.attention_layers, self.edge_layers)
        return {"mlp": 0, "pprgo": 1, "appnp": self.steps}.get(self.architecture, layers)


def _shipped(dataset: str, name: str) -> dict[str, Any]:
    path = files("pprgat") / "recipes" / dataset / f"{name}.toml"
    return tomllib.loads(path.read_text()) if path.is_file() else {}


def base_settings(dataset: str, model: str) -> dict[str, Any]:
    """What a data set's models share, and what the model's name fixes."""
    return _shipped(dataset, "common") | MODELS[checks.choice("the model", model, MODELS)]


def read_file(file: Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
    except ValueError as error:
        raise ValueError(f"{file} is not a UTF-8 TOML file: {error}") from None


def load(dataset: str, model: str, file: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """The shipped recipe, changed by the user's `file` and then by `overrides`."""
    settings = base_settings(dataset, model) | _shipped(dataset, model) | read_file(file)
    return Recipe.of(settings | dict(overrides or {}))
