"""From a graph, its features and a task to a fitted model."""

import warnings
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from backends.common.tasks import Nodes, Task
from backends.torch.distributed import Team
from pprcore import Graph
from pprcore._helpers import checks
from pprcore._helpers.progress import progress_bar
from pprcore._helpers.rows import take_rows
from pprgat.columns import Encoder
from pprgat.columns.frames import Features
from pprgat.columns.labels import stratified
from pprgat.estimators import parts
from pprgat.estimators.fitted import Fitted, Note, held
from pprgat.estimators.portfolio import Sizes, is_single, names_network, plan_for
from pprgat.estimators.recognition import TrainingNodes
from pprgat.estimators.selection import Selection, Selector
from pprgat.training.problem import Problem
from pprgat.training.structure import Store, Structure

#: With fewer validation nodes than this, a choice among networks rests on cross-validation.
ENOUGH_VALIDATION, FOLDS = 60, 4


@dataclass(frozen=True)
class Request:
    """How a user wants a model trained. The estimators document the fields."""

    effort: str = "standard"
    #: The settings that the user has named.
    settings: Mapping[str, Any] = field(default_factory=dict)
    validation_fraction: float = 0.15
    seed: int = 0
    device: str = "auto"
    distributed: bool = False
    progress: bool = False


class Result(NamedTuple):
    fitted: Fitted
    selection: Selection
    #: The nodes of ``selection.logits``.
    validation: Nodes
    #: What they are: "validation", "cross-validation" or, with too few labels to hold any out, "training".
    scored_on: str


def fit(
    graph: Graph,
    features: Features | None,
    ids: pl.Series | None,
    task: Task,
    request: Request,
    validation: Nodes | None = None,
    store: Store = None,
    note: Note = warnings.warn,
) -> Result:
    """`validation` lists the labelled nodes that only choose and calibrate. By default, some are held out."""
    splits, scored_on = _splits(task, validation, request)
    chosen, team = dict(request.settings), Team.on(request.device, request.distributed)
    scaling, equalize = chosen.get("scaling", "auto"), chosen.get("equalize", False)
    encoder = None if features is None else Encoder.fit(features, scaling, bool(equalize), note=note)
    counts = len(splits[0][0]), len(splits[0][1]) * (scored_on != "training")
    memory = min(team.gather(checks.memory_bytes() // team.on_machine))
    sizes = Sizes(graph.num_nodes, graph.num_edges, encoder.width if encoder else 0, *counts, task.outputs, memory)
    sizes = sizes._replace(several_labels=task.targets.ndim > 1)
    structure, encoded = Structure(graph, store), None
    # Labels that we hold out may inform their neighbours once they have done their job. The user's never do.
    learned, groups = task.labelled if validation is None else splits[0][0], None
    if not (sizes.is_huge or names_network(chosen)):
        groups = parts.groups_of(structure.components, splits[0][0])
        graphs = 1 if groups is None else len(np.unique(groups[splits[0][0]]))
        sizes = sizes._replace(graphs=graphs, inductive=parts.is_inductive(structure.components, learned, graphs > 1))
    plan = plan_for(sizes, request.effort, chosen, stored=store is not None)
    if store is not None:
        if not (readers := [recipe for recipe in plan.recipes.values() if recipe.reads_ppr]):
            raise ValueError("a model without PPR attention has no use for a PPR store")
        eps = structure.ppr(readers[0]).eps
        plan = plan._replace(recipes={name: recipe.changed(eps=eps) for name, recipe in plan.recipes.items()})
    if encoder is not None and features is not None:
        encoded = encoder.encode(features, lambda text: None)
        encoded = held(encoded) if plan.budget else encoded
    if team.size > 1:
        team.insist_same("graph and features", (graph.fingerprint, sample_digest(encoded)))
        digests = [zlib.crc32(nodes.tobytes() + task.targets[nodes].tobytes()) for nodes in splits[0]]
        team.insist_same("nodes, labels and settings", (plan, digests))

    problems = [Problem.of(structure, encoded, task, *split, groups) for split in splits]
    with progress_bar("Training", 1, request.progress and not team.rank) as advance:
        selection = Selector(problems, plan, request.seed, team.device, request.distributed, advance).run()

    training_nodes = None
    if selection.ensemble.knows_nodes or encoder is None:
        known = np.random.default_rng(0).permutation(learned)
        training_nodes = TrainingNodes.of(graph, encoded, ids, known, task.actual(known))
    fitted = Fitted(encoder, selection.ensemble, training_nodes)
    return Result(fitted, selection, np.concatenate([nodes for _, nodes in splits]), scored_on)


def _splits(task: Task, validation: Nodes | None, request: Request) -> tuple[list[tuple[Nodes, Nodes]], str]:
    """Pairs of training and validation nodes, and what to call the second."""
    known = task.labelled
    if validation is not None:
        return [(np.setdiff1d(known, validation), validation)], "validation"
    numeric = task.targets.dtype.kind == "f"
    strata = ~np.isnan(task.targets) if numeric else task.targets
    share = checks.number("validation_fraction", request.validation_fraction, 0, 0.9)
    train, held_out = stratified(strata, known, share, request.seed)
    single, classes = is_single(request.effort, request.settings), max(2, strata.max() + 1)
    # A handful of nodes would stop training at random, and their labels are better learned.
    if (len(held_out) < classes) if single else (not share or len(known) < FOLDS * classes):
        return [(known, known)], "training"
    # Each target's interval comes from its errors on held-out nodes.
    if single or (len(held_out) >= ENOUGH_VALIDATION and (not numeric or strata[held_out].any(axis=0).all())):
        return [(train, held_out)], "validation"
    order = np.random.default_rng(request.seed).permutation(known)
    order = order[np.argsort(strata[order], kind="stable")] if strata.ndim == 1 else order
    folds = [np.sort(order[at::FOLDS]) for at in range(FOLDS)]
    return [(np.setdiff1d(known, fold), fold) for fold in folds], "cross-validation"


def sample_digest(features: Any) -> int:
    """Of a few hundred rows."""
    if features is None:
        return 0
    rows = take_rows(features, np.arange(0, features.shape[0], features.shape[0] // 256 + 1))
    return zlib.crc32((rows.data if sp.issparse(rows) else rows).tobytes())
