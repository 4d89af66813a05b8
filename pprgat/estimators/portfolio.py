"""Which networks `fit` tries. The plan follows from sizes and counts, and never from a clock."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pprcore._helpers import checks
from pprgat.training.recipe import Recipe

EFFORTS = "fast", "standard", "best"
#: Settings that say how to compute, and leave the choice of networks open.
NEUTRAL = {"eps", "batch_size", "kernel", "mixed_precision", "scaling", "equalize"}

#: For a user who names settings, and for a huge graph: a dense layer, PPR attention beside a node's own state, a head.
SINGLE: dict[str, Any] = {
    "scaling": "auto",
    "normalization": "row",
    "dense_layers": 1,
    "attention_layers": 1,
    "output_layers": 1,
    "heads": 4,
    "skip": True,
    "activation": "relu",
    "input_dropout": 0.2,
    "dropout": 0.5,
    "attention_dropout": 0.2,
    "epochs": 500,
    "patience": 30,
    "validate_every": 2,
}
#: What the candidates below change.
MIXED = SINGLE | {
    "architecture": "mixed",
    "attention_layers": 0,
    "output_layers": 0,
    "degrees": True,
    "averaging": 0.9,
    "epochs": 300,
    "patience": 40,
    "validate_every": 4,
}
FAST: dict[str, Any] = {"attention_layers": 1, "nearby_labels": 3, "links": True, "input_dropout": 0.4}
CANDIDATES: dict[str, dict[str, Any]] = {
    "nearby labels": {"nearby_labels": 3},
    "PPR attention": {"attention_layers": 1},
    "links": {"links": True, "input_dropout": 0.5},
}

#: Below this many, a dropped feature has no other to stand in for it.
FEW_FEATURES = 64
#: Past this many nodes and edges, nothing is made that is as large as the graph.
HUGE = 2**24
#: Tables of known labels may have this many cells.
MOST_LABEL_CELLS = 2**25


class Sizes(NamedTuple):
    nodes: int
    edges: int
    #: 0 without features.
    features: int
    labels: int
    outputs: int


class Plan(NamedTuple):
    #: By name, in the order in which they are tried.
    recipes: dict[str, Recipe]
    #: The work after which nothing more is started.
    budget: float = 0.0
    #: The most seeds for one recipe.
    seeds: int = 1
    #: False if there are so few labels that the training nodes also serve for validation.
    held_out: bool = True


def is_single(effort: str, chosen: Mapping[str, Any]) -> bool:
    return checks.choice("effort", effort, EFFORTS) == "fast" or bool(chosen.keys() - NEUTRAL)


def plan_for(sizes: Sizes, effort: str, chosen: Mapping[str, Any], held_out: bool, stored: bool) -> Plan:
    """`chosen` has the settings that the user has named."""

    def recipe(settings: Mapping[str, Any]) -> Recipe:
        if sizes.features < FEW_FEATURES and not settings.get("links"):
            settings = {**settings, "input_dropout": 0.0}
        if sizes.nodes * sizes.outputs > MOST_LABEL_CELLS and settings.get("architecture") == "mixed":
            settings = {**settings, "nearby_labels": 0, "masked_labels": 0.0}
        return Recipe.of({**settings, **chosen})

    if chosen.keys() - NEUTRAL or (sizes.nodes + sizes.edges > HUGE and sizes.features):
        single = recipe(SINGLE)
        return Plan({single.architecture: single}, held_out=held_out)
    if effort == "fast":
        return Plan({"mixed": recipe(MIXED | FAST)}, held_out=held_out)
    return Plan({name: recipe(MIXED | each) for name, each in CANDIDATES.items()}, 1e10, 2, held_out)
