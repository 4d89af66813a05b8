"""Which networks `fit` tries, and for how long. The plan follows from counts and the memory, never from a clock."""

from collections.abc import Mapping
from math import ceil
from typing import Any, NamedTuple

from pprcore._helpers import checks
from pprgat.estimators import candidates
from pprgat.estimators.candidates import Settings
from pprgat.training.recipe import PPRSettings, Recipe

EFFORTS = "fast", "standard", "best"
#: Settings that say how to compute, and leave the choice of networks open.
NEUTRAL = {"eps", "batch_size", "kernel", "mixed_precision", "scaling", "equalize"}

#: Below this many, a dropped feature has no other to stand in for it.
FEW_FEATURES = 64
#: Labels are few below this many per class, if they also cover less than this share of the nodes.
FEW_LABELS, FEW_SHARE = 50, 0.15
#: With more labels than this, a larger network is tried early.
PLENTY = 2**13
#: Fewer validation nodes would stop training at random, so it runs for a fixed number of epochs.
TINY_VALIDATION, FIXED_EPOCHS = 50, 150
#: A network starts at least twice as wide as it has outputs, up to this width.
WIDEST = 128
#: Past this many nodes, a weight for each node and long PPR rows cost too much.
MANY_NODES = 2**17
#: Past this many nodes and edges, nothing is made that is as large as the graph.
HUGE = 2**24
#: Past this many labels, a network that reads no edges takes batches of the second size.
MANY_LABELS, BATCH = 2**14, 2**12
#: Known labels take this many bytes for each node and class; and spreading them far, this much work for each edge too.
LABEL_BYTES, FAR_WORK = 48, 200
#: Work, in the unit of `StepCosts`, for each unit of a graph's size. Past the second size, it grows an eighth as fast.
WORK_PER_SIZE, LARGE = 1.1e7, 35_000


class Sizes(NamedTuple):
    nodes: int
    edges: int
    #: 0 without features.
    features: int
    #: Those that one network learns from, and those that it is checked on: 0 if none are held out.
    labels: int
    validation: int
    outputs: int
    memory: int
    #: The steps of an epoch, if each takes some of a graph's unconnected parts.
    graphs: int = 1
    several_labels: bool = False
    #: Whether the nodes to predict mostly have no known label within reach.
    inductive: bool = False

    @property
    def answers(self) -> int:
        return self.labels * (self.outputs if self.several_labels else 1)

    @property
    def is_huge(self) -> bool:
        return self.nodes + self.edges > HUGE

    @property
    def has_few_labels(self) -> bool:
        return self.labels < min(FEW_LABELS * max(self.outputs, 2), max(FEW_SHARE * self.nodes, 4 * self.outputs))


class Plan(NamedTuple):
    #: By name, in the order in which they are tried.
    recipes: dict[str, Recipe]
    #: False if there are so few labels that the training nodes also serve for validation.
    held_out: bool
    #: The work after which nothing more is started.
    budget: float = 0.0
    #: The most seeds for one recipe.
    seeds: int = 1


def names_network(chosen: Mapping[str, Any]) -> bool:
    return bool(chosen.keys() - NEUTRAL)


def is_single(effort: str, chosen: Mapping[str, Any]) -> bool:
    return checks.choice("effort", effort, EFFORTS) == "fast" or names_network(chosen)


def plan_for(sizes: Sizes, effort: str, chosen: Mapping[str, Any], stored: bool) -> Plan:
    """`chosen` has the settings that the user has named, and `stored` says that PPR comes from a store."""
    held_out = sizes.validation > 0
    if names_network(chosen) or (sizes.is_huge and sizes.features):
        single = Recipe.of({**_for_features(candidates.SINGLE, sizes), **chosen})
        return Plan({single.architecture: single}, held_out)
    budget = _budget(sizes) * (5 if effort == "best" else 1)
    recipes: dict[str, Recipe] = {}
    for name, settings in _options(sizes, effort, stored).items():
        recipe = Recipe.of({**_affordable(settings, sizes, budget, stored), **chosen})
        if not recipe.hops and any(
            settings.get(key) and not getattr(recipe, key) for key in ("links", "nearby_labels")
        ):
            name = "links" if recipe.links else "nearby labels" if recipe.nearby_labels else "features"  # what is left
        recipes.setdefault(name, _scheduled(_relaxed(recipe, sizes), sizes))
    if effort == "fast":
        return Plan(recipes, held_out)
    return Plan(recipes, held_out, budget, 8 if effort == "best" else 3)


def _options(sizes: Sizes, effort: str, stored: bool) -> dict[str, Settings]:
    few, featureless = sizes.has_few_labels, not sizes.features
    convolution = {"link convolution": candidates.LINK_CONVOLUTION | {"attention_layers": int(stored)}}
    if few and featureless and sizes.labels < 4 * sizes.outputs:
        return convolution
    if few and not featureless and effort == "fast":
        return dict([next(iter(candidates.CONSISTENT.items()))])
    if effort == "fast" or not (few or sizes.validation):
        return {"mixed": candidates.FAST_ON_FEW_FEATURES if 0 < sizes.features < FEW_FEATURES else candidates.FAST}
    if not few:
        options = list(candidates.CANDIDATES.items())
        return dict(options[:3] + [("wide", candidates.WIDE)] * (sizes.answers > PLENTY) + options[3:])
    first = convolution if featureless else candidates.CONSISTENT
    if not sizes.validation:  # nothing can tell whether neighbours are alike, and they usually are
        return first
    # A network that trusts the graph less comes early, for graphs whose neighbours differ.
    names = [*list(first)[:1], "nearby labels", *first, *candidates.CANDIDATES]
    return {name: (first | candidates.CANDIDATES)[name] for name in names}


def _budget(sizes: Sizes) -> float:
    size = sizes.nodes + sizes.edges / 16 + sizes.labels
    if sizes.has_few_labels:  # learning from unlabelled nodes takes longer, however small the graph
        size = max(size, min(4 * size, 15_000))
    return WORK_PER_SIZE * min(size + 2000, LARGE + size / 8)


def _for_features(settings: Settings, sizes: Sizes) -> Settings:
    return settings | {"input_dropout": 0.0} if sizes.features < FEW_FEATURES else settings


def _affordable(settings: Settings, sizes: Sizes, budget: float, stored: bool) -> Settings:
    """A candidate without what this graph is too large for, or has no use for."""
    settings = dict(_for_features(settings, sizes))
    while settings.setdefault("hidden", Recipe().hidden) < min(2 * sizes.outputs, WIDEST):
        settings["hidden"] *= 2
    if settings.get("architecture") == "mixed":
        if sizes.inductive and sizes.features:
            settings |= {"nearby_labels": 0, "masked_labels": 0.0, "links": False}
        if LABEL_BYTES * sizes.nodes * sizes.outputs > sizes.memory / 4:
            settings |= {"nearby_labels": 0, "masked_labels": 0.0, "links": settings.get("links") or not sizes.features}
        if FAR_WORK * sizes.edges * sizes.outputs > budget / 8 or sizes.nodes > MANY_NODES:
            settings["nearby_labels"] = min(settings.get("nearby_labels", 0), 2)
        if sizes.nodes > MANY_NODES and (sizes.features or settings.get("nearby_labels")):
            settings["links"] = False
    if (stored or sizes.nodes > MANY_NODES) and settings.get("architecture") != "appnp":
        settings |= PPRSettings(normalization="row").model_dump()
    return settings


def _relaxed(recipe: Recipe, sizes: Sizes) -> Recipe:
    """Many labels guard against overfitting by themselves."""
    need = min(MANY_LABELS / sizes.answers, 1)
    rates = {name: getattr(recipe, name) * need**0.5 for name in ("input_dropout", "dropout", "attention_dropout")}
    return recipe.changed(weight_decay=recipe.weight_decay * need, **rates)


def _scheduled(recipe: Recipe, sizes: Sizes) -> Recipe:
    """With a batch size and a number of epochs that suit the labels."""
    if sizes.validation < TINY_VALIDATION:
        recipe = recipe.changed(epochs=FIXED_EPOCHS, validate_every=FIXED_EPOCHS)
    many = sizes.labels > MANY_LABELS and sizes.graphs == 1 and not recipe.edge_layers
    size = recipe.batch_size or (BATCH if many else None)
    steps = sizes.labels / size if size else sizes.graphs
    speedup = max(steps / 2, 1)  # the noise of batches takes about twice the steps
    least = {"epochs": 4, "patience": 4, "validate_every": 1, "ramp_epochs": 1}
    epochs = {name: max(ceil(getattr(recipe, name) / speedup), least[name]) for name in least}
    return recipe.changed(batch_size=size, **epochs)
