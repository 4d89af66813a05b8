"""A fitted model, with its scaling and its blend, as one torch module."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from backends.torch.loading import features_of
from backends.torch.sparse import Neighbors
from pprcore._helpers.rows import take_rows
from pprcore.batches.fields import unwrapped
from pprgat.columns import Encoder
from pprgat.columns.raw import stacked
from pprgat.columns.targets import Scale
from pprgat.estimators.fitted import Fitted
from pprgat.training.known_labels import FOLDS
from pprgat.training.problem import Scene

import torch  # isort: skip  # after backends.torch, whose error names the missing extra
from torch import Tensor, nn  # isort: skip


class Exportable(NamedTuple):
    """What ``torch.export.export(module, arguments, dynamic_shapes=shapes)`` takes. All is on the CPU."""

    module: nn.Module
    #: The unscaled (nodes, features) tensor, in which NaN is missing; and what the networks read of the graph.
    arguments: tuple[Tensor, dict[str, Any]]
    #: Lets the numbers of nodes and edges vary.
    shapes: torch.export.ShapesCollection


class Scaling(nn.Module):
    """An `Encoder`'s arithmetic, for a dense matrix."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        curves, self.norm = encoder.curves, encoder.norm
        first, last = curves.starts[:-1, None], curves.starts[1:, None] - 1
        knots = np.minimum(first + np.arange((last - first).max() + 1), last)  # a short curve repeats its last knot
        self.knots, self.levels, self.slopes = (_buffer(values[knots]) for values in curves[1:4])
        self.low = _buffer(np.where(last > first, curves.knots[first], -np.inf))
        self.high = _buffer(np.where(last > first, curves.knots[last], np.inf))
        self.fill, self.flagged = _buffer(curves.fill[:, None]), _buffer(encoder.flagged)
        self.order = _buffer(np.argsort(encoder.places))

    def forward(self, features: Tensor) -> Tensor:
        x = features.double().T
        if self.norm:
            sums = (x.nan_to_num().abs() ** self.norm).sum(0)
            x = x * torch.where(sums > 0, sums, 1) ** (-1 / self.norm)
        x = torch.cat([x, x[self.flagged].isnan()]).contiguous()
        at = (torch.searchsorted(self.knots, x, right=True) - 1).clamp(min=0)
        beyond = x.clamp(self.low, self.high) - self.knots.gather(1, at)
        levels = self.levels.gather(1, at) + self.slopes.gather(1, at) * beyond
        return torch.where(x.isnan(), self.fill, levels)[self.order].T.float().contiguous()


class Unscaling(nn.Module):
    """The mean of ``scale.undo(logits + shift)`` over some `shifts`."""

    def __init__(self, scale: Scale, shifts: np.ndarray) -> None:
        super().__init__()
        self.scale, self.shifts = _buffer(np.array(scale)), _buffer(shifts)

    def forward(self, logits: Tensor) -> Tensor:
        origins, bends, means, spreads, lows, highs = self.scale
        values = (logits[:, None] + self.shifts) * spreads + means
        return (torch.where(bends > 0, values.sinh() / bends, values) + origins).clamp(lows, highs).mean(1)


def to_probabilities(several_labels: bool) -> nn.Module:
    return nn.Sigmoid() if several_labels else nn.Softmax(dim=1)


class Blended(nn.Module):
    """From `Exportable.arguments` to a prediction for each node. `finish` takes the logits."""

    def __init__(self, fitted: Fitted, finish: nn.Module) -> None:
        super().__init__()
        members, self.finish = fitted.ensemble.members, finish
        self.scaling = Scaling(fitted.encoder) if fitted.encoder else None
        self.members: Any = nn.ModuleList(nn.ModuleList(deepcopy(member.networks)) for member in members)
        self.named = [member.recipe.architecture == "mixed" for member in members]

    def forward(self, features: Tensor, graph: dict[str, Any]) -> Tensor:
        scaled, total = {"features": self.scaling(features)} if self.scaling else {}, graph["bias"]
        for at, networks in enumerate(self.members):
            inputs, blocks = graph["inputs"][at] | scaled, graph["blocks"][at]
            for network in networks:
                logits = network(inputs if self.named[at] else inputs["features"], blocks)
                for fold in range(FOLDS if "labels" in inputs else 0):  # no node may see its own label
                    hidden = graph["folds"][:, None] == fold
                    logits = torch.where(
                        hidden, network(inputs | {"labels": inputs["labels"] * ~hidden}, blocks), logits
                    )
                total = total + logits * graph["weights"][:, at, None] / len(networks)
        return self.finish(total)


def exportable(fitted: Fitted, scene: Scene, finish: nn.Module) -> Exportable:
    """`scene` must be made with ``whole=False``, which keeps the unscaled features."""
    nodes, shapes = np.arange(scene.known.count, dtype=np.int32), torch.export.ShapesCollection()

    def varying(value: Any) -> Any:
        tensors = [value] if isinstance(value, Tensor) else value.csr + [value.extent] * isinstance(value, Neighbors)
        for tensor in tensors:
            shapes[tensor] = {0: torch.export.Dim.DYNAMIC}
        return value

    def per_node(values: np.ndarray) -> Tensor:
        return varying(torch.tensor(np.broadcast_to(values, (len(nodes), *values.shape[1:]))))

    weights, bias = fitted.ensemble.blends(scene, None)
    graph: dict[str, Any] = {"weights": per_node(weights.T), "bias": per_node(bias), "inputs": [], "blocks": []}
    graph["folds"], matrices = per_node(scene.known.fold_of(nodes)), {}
    for member in fitted.ensemble.members:
        if member.recipe.reads_ppr:
            scene.structure.ppr(member.recipe, whole=True)
        inputs, route = scene.inputs(member.recipe), scene.structure.route(member.recipe)
        parts = inputs.parts if member.recipe.architecture == "mixed" else {"features": inputs}
        given = {name: part for name, part in parts.items() if part is not scene.features}
        graph["inputs"].append({name: varying(features_of(take_rows(part, nodes))) for name, part in given.items()})
        for matrix in (matrix for layer in route for matrix in layer if id(matrix) not in matrices):
            matrices[id(matrix)] = varying(Neighbors.from_csr(matrix))
        graph["blocks"].append([unwrapped([matrices[id(matrix)] for matrix in layer]) for layer in route])
    features = np.empty((1, 0)) if scene.features is None else stacked(scene.features.parts, nodes).toarray()
    return Exportable(Blended(fitted, finish).cpu().eval(), (per_node(features), graph), shapes)


def _buffer(values: np.ndarray) -> Any:
    return nn.Buffer(torch.tensor(values))
