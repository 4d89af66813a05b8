"""A fitted model as a JSON document and named arrays, in today's format and in each earlier one."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from pprcore._helpers import checks
from pprgat.columns import Encoder
from pprgat.estimators.blend import Blend
from pprgat.estimators.ensemble import Ensemble, Member
from pprgat.estimators.fitted import Fitted
from pprgat.estimators.recognition import PROJECTIONS, TrainingNodes
from pprgat.training.recipe import Recipe
from pprgat.training.torch_models import restore, weights_of

NamedArrays = dict[str, np.ndarray]
#: The settings that a model's outputs depend on. They are never left to a later release's defaults.
DECISIVE = {"architecture", "mode", "alpha", "eps", "k", "normalization", "v2", "prior", "hidden", "heads", "out_heads"}
DECISIVE |= {"dense_layers", "attention_layers", "output_layers", "steps", "skip", "residual", "norm", "activation"}
BLENDS = "blend", "unlabelled_blend"


class _Member(BaseModel):
    name: str
    recipe: dict[str, Any]
    widths: dict[str, PositiveInt]
    networks: int = Field(ge=1, le=1000)


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    encoder: dict[str, Any] | None
    members: list[_Member] = Field(min_length=1)
    #: The size of the training graph, if the model remembers its nodes.
    training_nodes: PositiveInt | None


def state_of(fitted: Fitted) -> tuple[dict[str, Any], NamedArrays]:
    encoder, arrays = fitted.encoder.state() if fitted.encoder else (None, {})
    arrays, members = _prefixed("encoder", arrays), []
    for at, member in enumerate(fitted.ensemble.members):
        recipe, count = member.recipe.model_dump(), len(member.networks)
        members.append(_Member(name=member.name, recipe=recipe, widths=member.widths, networks=count))
        for number, network in enumerate(member.networks):
            arrays |= _prefixed(f"network.{at}.{number}", weights_of(network))
    for name in BLENDS:
        arrays |= _prefixed(name, getattr(fitted.ensemble, name)._asdict())
    if nodes := fitted.training_nodes:
        ids = np.frombuffer(json.dumps(None if nodes.ids is None else nodes.ids.to_list()).encode(), np.uint8)
        parts = {"labelled": nodes.labelled, "labels": nodes.labels, "edges": nodes.edges, "sketch": nodes.sketch}
        arrays |= _prefixed("nodes", parts | {"ids": ids})
    return _Document(
        encoder=encoder, members=members, training_nodes=nodes.count if nodes else None
    ).model_dump(), arrays


def from_format_2(document: Mapping[str, Any], arrays: NamedArrays, outputs: int) -> Fitted:
    """A damaged model raises ValueError, TypeError or KeyError."""
    saved, members = _Document.model_validate(document), []
    for at, member in enumerate(saved.members):
        recipe = _recipe(member.recipe)
        weights = (_part(f"network.{at}.{number}", arrays) for number in range(member.networks))
        networks = [restore(recipe, member.widths, outputs, each) for each in weights]
        members.append(Member(member.name, recipe, member.widths, networks))
    blends = [Blend(**_part(name, arrays)) for name in BLENDS]
    if any((blend.weights.shape, blend.bias.shape) != ((len(members),), (outputs,)) for blend in blends):
        raise ValueError("the blend does not fit the networks")
    nodes = None
    if saved.training_nodes:
        parts = _part("nodes", arrays)
        ids = json.loads(parts.pop("ids").tobytes())
        nodes = TrainingNodes(saved.training_nodes, ids and pl.Series(ids, dtype=pl.String), **parts)
        checks.in_range("the labelled nodes", np.r_[nodes.labelled, nodes.edges.ravel()], nodes.count)
    encoder = Encoder.restore(saved.encoder, _part("encoder", arrays)) if saved.encoder else None
    return Fitted(encoder, Ensemble(members, *blends), nodes)


def from_format_1(manifest: Mapping[str, Any], arrays: NamedArrays) -> Fitted:
    """One network, with a linear scaling of the features or, without features, the labelled nodes by id."""
    recipe, outputs, encoder, nodes = _recipe(manifest["recipe"]), len(manifest["classes"]), None, None
    if manifest["features"]:
        encoder = Encoder.from_format_1(_part("scaler", arrays), manifest["metadata"].get("schema"))
    else:
        codes, ids = arrays["seeds.labels"], pl.Series(manifest["seed_ids"], dtype=pl.String)
        labels = codes > 0 if codes.ndim > 1 else codes[:, None] == np.arange(outputs)
        nodes = TrainingNodes(
            len(ids), ids, np.arange(len(ids)), labels, np.empty((2, 0), int), np.empty((0, PROJECTIONS))
        )
    widths = {"features": manifest["features"] or 2 * outputs + 3}
    member = Member(recipe.architecture, recipe, widths, [restore(recipe, widths, outputs, _part("network", arrays))])
    return Fitted(encoder, Ensemble([member], Blend.even(1, outputs), Blend.even(1, outputs)), nodes)


def _recipe(settings: Mapping[str, Any]) -> Recipe:
    if lacking := DECISIVE - settings.keys():
        raise ValueError(f"its recipe lacks {', '.join(sorted(lacking))}")
    return Recipe.of({**settings, "kernel": "auto"})  # a kernel is a fact of the machine, not of the model


def _prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> NamedArrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _part(prefix: str, arrays: NamedArrays) -> NamedArrays:
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
