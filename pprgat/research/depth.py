"""The depth experiment: GAT beside PPRGAT, from one layer to eight."""

from collections.abc import Sequence

from pprgat.names import MODELS
from pprgat.research.reproduce import Cell
from pprgat.research.results import Results, markdown, mean_and_spread
from pprgat.training.recipe import Recipe

COMPARED = ("gat", "pprgat-noprior", "pprgat", "pprgat-local")


def cells(dataset: str, depths: Sequence[int], seeds: range) -> list[Cell]:
    """Every model takes the default recipe, so only the attention and the depth differ."""
    return [
        Cell(dataset, model, Recipe.of(MODELS[model] | {"attention_layers": depth, "eps": 1e-4}), seeds)
        for depth in depths
        for model in COMPARED
    ]


def table(results: Results) -> str:
    rows: dict[int, list[str]] = {}
    for cell, runs in results.items():
        depth = cell.recipe.attention_layers
        rows.setdefault(depth, [str(depth)]).append(mean_and_spread(runs))
    return markdown(["Layers", *COMPARED], rows.values())
