"""How much each node and each feature adds to one prediction: gradient × input, through every network of a blend."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np
import scipy.sparse as sp

from backends.common.tasks import Floats, Nodes
from backends.torch.linear import Linear
from backends.torch.loading import cut_batch
from pprcore._helpers.rows import take_rows
from pprcore.batches.fields import field_rows
from pprgat.estimators.ensemble import Ensemble, Member
from pprgat.training.problem import Scene

import torch  # isort: skip  # after backends.torch, whose error names the missing extra

#: The kinds of input, as users read them.
FEATURES, LABELS, LINKS, DEGREES = SOURCES = "features", "known labels", "links", "degrees"


class Attribution:
    """The contributions to ``direction @ logits`` of one node's logits, and the attention that it paid."""

    def __init__(self, ensemble: Ensemble, scene: Scene, node: int, direction: Floats) -> None:
        self.scene, self.node, width = scene, node, 0 if scene.features is None else scene.features.shape[1]
        #: For each kind of input, what each node adds through it.
        self.by_node = {source: np.zeros(scene.known.count) for source in SOURCES}
        #: What each encoded feature adds: in all the nodes together, and in this node.
        self.by_feature, self.by_own_feature = np.zeros((2, width))
        self.attention = np.zeros(scene.known.count)
        weights = ensemble.blends(scene, np.array([node])).weights[:, 0]
        for member, weight in zip(ensemble.members, weights, strict=True):
            if weight:
                each = weight / len(member.networks)
                self._add(member, direction * each, each / weights.sum())

    def _add(self, member: Member, direction: Floats, share: float) -> None:
        scene, recipe, target = self.scene, member.recipe, np.array([self.node], np.int32)
        inputs = scene.inputs(recipe, scene.known.fold_of(target)[0] if recipe.masked_labels else -1)
        route = scene.structure.route(recipe)
        nodes, layers = field_rows(route, target)
        rows, batch = take_rows(inputs, nodes), cut_batch(inputs, route, target)
        for network in member.networks:
            x, blocks, _ = batch.to(next(network.parameters()).device)
            for name, slopes, weight in _first_layers(network.eval(), x, blocks, direction):
                self._credit(name, nodes[: len(slopes)], _named(rows)[name][: len(slopes)], slopes, weight)
            with torch.no_grad():
                attention = network.attention(x, blocks) if recipe.has_attention else []
            paid: Any = np.ones(1)  # heads are averaged, and layers multiplied
            for heads, (block, *_) in zip(attention[::-1], layers[::-1], strict=False):
                entries = heads.mean(1).numpy(force=True) * np.repeat(paid, np.diff(block.indptr))
                paid = np.bincount(block.indices, entries, block.columns)
            self.attention[nodes[: len(paid)]] += share * paid

    def _credit(self, name: str, nodes: Nodes, rows: Any, slopes: Floats, weight: Floats) -> None:
        """The gradient of `rows` is ``slopes @ weight.T``, which sparse rows are too wide for."""
        scene, credit = self.scene, self.by_node
        by_row, by_column = ((rows @ weight) * slopes).sum(axis=1), ((rows.T @ slopes) * weight).sum(axis=1)
        if name == "nearby":
            credit[LABELS] += scene.known.behind_nearby(self.node, weight @ slopes[0])
        elif name == "links":  # a column stands for a neighbour
            credit[LINKS] += by_column if scene.matches is None else scene.matches @ by_column
        elif name != "features":
            credit[{"labels": LABELS, "degrees": DEGREES}[name]][nodes] += by_row
        elif scene.features is None:  # spread labels stand in for them
            gradient = np.zeros((scene.known.count, columns := 2 * scene.known.all_labels.shape[1]))
            gradient[nodes] = slopes @ weight[:columns].T
            credit[LABELS] += scene.known.behind_spread(gradient)
            credit[DEGREES][nodes] += by_row - (gradient[nodes] * rows[:, :columns]).sum(axis=1)
        else:
            credit[FEATURES][nodes] += by_row
            self.by_feature += by_column
            self.by_own_feature += (rows[:1].toarray() if sp.issparse(rows) else rows)[0] * (weight @ slopes[0])


def _named(inputs: Any) -> Mapping[str, Any]:
    return inputs if isinstance(inputs, dict) else {"features": inputs}


def _first_layers(network: Any, x: Any, blocks: Any, direction: Floats) -> list[tuple[str, Floats, Floats]]:
    """For each linear map that reads an input: the input's name, the gradient at the map's output, and its weight."""
    names, seen = {id(part): name for name, part in _named(x).items()}, []

    def watch(linear: Any, arguments: Any, out: Any) -> None:
        if id(arguments[0]) in names:
            seen.append((names[id(arguments[0])], out.requires_grad_(), linear.weight))

    with ExitStack() as hooks, torch.enable_grad():
        for part in network.modules():
            if isinstance(part, Linear):
                hooks.enter_context(part.register_forward_hook(watch))
        logits = network(x, blocks)[0]
        slopes = torch.autograd.grad(logits, [out for _, out, _ in seen], logits.new_tensor(direction))
    return [
        (name, slope.numpy(force=True), weight.numpy(force=True))
        for (name, _, weight), slope in zip(seen, slopes, strict=True)
    ]
