"""The settings that the search tries, and where it starts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pprgat.training.recipe import Recipe

#: Raise this with any change to the draws: Optuna cannot resume a study whose choices differ.
VERSION = 2

SHAPES = {
    "two attention layers": {"dense_layers": 0, "attention_layers": 2, "output_layers": 0},
    "MLP, then attention": {"dense_layers": 1, "attention_layers": 1, "output_layers": 0},
    "attention, then MLP": {"dense_layers": 0, "attention_layers": 1, "output_layers": 1},
}
DROPOUTS = ("input_dropout", "dropout", "attention_dropout")
RANGES: dict[str, Any] = {"alpha": (0.03, 0.5), "log2 k": (4, 7), "weight_decay": (1e-4, 3e-3), "lasso": (3e-4, 6e-3)}
RANGES |= dict.fromkeys(DROPOUTS, (0.2, 0.8))
#: Changes of one setting, each tried on the best draw so far. TPE needs far more trials to find gains this small.
STEPS: list[tuple[str, Callable[[Any], Any]]] = [
    ("averaging", lambda decay: 0.98),
    ("alpha", lambda alpha: alpha * 1.6),
    ("alpha", lambda alpha: alpha / 1.6),
    ("log2 k", lambda exponent: exponent + 1),
    ("lasso", lambda strength: strength * 1.5),
    ("weight_decay", lambda strength: strength * 1.6),
    ("weight_decay", lambda strength: strength / 1.6),
    ("input_dropout", lambda rate: round(rate + 0.2, 1)),
    ("dropout", lambda rate: round(rate + 0.2, 1)),
]
#: Rows of unit length are several times longer than rows that sum to 1, so they need stronger penalties.
L2_FACTORS = {"weight_decay": 8, "lasso": 4}

#: PPI's trials train a narrower model for fewer epochs than its recipes do.
PPI_PROXY = {"hidden": 256, "epochs": 6}


@dataclass
class Draw:
    """Settings drawn from one Optuna trial."""

    trial: Any
    settings: dict[str, Any] = field(default_factory=dict)

    def among(self, name: str, *choices: Any) -> None:
        self.settings[name] = self.trial.suggest_categorical(name, choices)

    def between(self, name: str, low: float, high: float) -> None:
        """Log-uniform, rounded to two digits."""
        self.settings[name] = float(f"{self.trial.suggest_float(name, low, high, log=True):.2g}")

    def tenths(self, name: str, low: float, high: float) -> None:
        self.settings[name] = round(self.trial.suggest_float(name, low, high, step=0.1), 1)

    def power_of_two(self, name: str, low: int, high: int) -> None:
        self.settings[name] = 2 ** self.trial.suggest_int(f"log2 {name}", low, high)


def suggest(trial: Any, model: str, base: dict[str, Any], inductive: bool) -> dict[str, Any]:
    """Draw the settings that `base` leaves open."""
    draw, architecture, plus = Draw(trial), base.get("architecture", "pprgat"), model.endswith("-plus")
    if architecture in ("pprgat", "pprgo", "appnp"):
        draw.between("alpha", *((0.1, 0.7) if inductive else RANGES["alpha"]))
    if architecture in ("pprgat", "pprgo"):
        draw.power_of_two("k", *RANGES["log2 k"])
        draw.among("normalization", "sym", "row")
    if architecture == "pprgat" and "prior" not in base:
        draw.among("prior", True, False)
    (_ppi if inductive else _citation)(draw, architecture, plus)
    if not inductive and draw.settings.get("attention_layers") == 2 and base.get("mode") != "local":
        # Two layers of many PPR neighbours would reach the whole graph from every batch.
        draw.settings |= {name: min(value, 16) for name, value in draw.settings.items() if name == "k"}
    return draw.settings


def _citation(draw: Draw, architecture: str, plus: bool) -> None:
    draw.among("scaling", "l1", "l2")
    draw.between("weight_decay", *RANGES["weight_decay"])
    draw.among("equalize", False, True)
    if draw.settings["equalize"]:
        draw.between("lasso", *RANGES["lasso"])
    if draw.settings["scaling"] == "l2":
        for name in L2_FACTORS.keys() & draw.settings:
            draw.settings[name] = round(L2_FACTORS[name] * draw.settings[name], 5)
    draw.between("lr", 0.005, 0.03)
    draw.among("averaging", 0.0, 0.9, 0.98)
    for name in DROPOUTS[: 2 if architecture == "mlp" else 3]:
        draw.tenths(name, *RANGES[name])
    draw.among("activation", "elu", "relu")
    draw.among("hidden", 16, 64)
    if architecture in ("pprgat", "gat"):
        draw.among("heads", 1, 8)
        draw.among("attention_decay", 0.0, 1.0)
        draw.settings |= SHAPES[draw.trial.suggest_categorical("shape", list(SHAPES))]
    if plus:
        draw.between("consistency", 0.3, 3)
        draw.between("temperature", 0.1, 0.6)
        draw.among("confidence", 0.0, 0.4, 0.6)
        draw.settings |= {"unlabelled": 256, "patience": 200}


def _ppi(draw: Draw, architecture: str, plus: bool) -> None:
    draw.between("lr", 0.015, 0.05)
    draw.between("weight_decay", 0.01, 0.3)
    draw.among("output_layers", 1, 2)
    if plus:
        draw.settings |= {"v2": True, "epochs": 25}
        if architecture == "pprgat":
            draw.among("mode", "local", "union")


def as_draw(recipe: Recipe) -> dict[str, Any]:
    """The trial parameters that give this recipe. Optuna ignores those that a model does not draw."""
    draw = recipe.model_dump() | {"log2 k": round(math.log2(recipe.k))}
    for name, layers in SHAPES.items():
        if layers.items() <= draw.items():
            draw["shape"] = name
    if recipe.scaling == "l2":
        draw |= {name: draw[name] / factor for name, factor in L2_FACTORS.items()}
    return draw


def borrowed(own: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """This model's best draw, with the settings of another model's."""
    return own | {name: value for name, value in other.items() if name != "prior"}


def stepped(best: dict[str, Any], name: str, change: Callable[[Any], Any]) -> dict[str, Any]:
    """`best` after one of `STEPS`, within range; unchanged if it lacks that setting."""
    if name not in best:
        return best
    low, high = RANGES.get(name, (0, 1))
    return best | {name: min(max(change(best[name]), low), high)}


def first_guesses(recipe: Recipe, inductive: bool) -> list[dict[str, Any]]:
    """The shipped recipe and, for the citation graphs, changes to it that have helped some model on validation."""
    start = as_draw(recipe)
    if inductive:
        return [start]
    steady = start | {"averaging": 0.98, "attention_decay": 1.0}
    far_reaching = {"averaging": 0.9, "shape": "attention, then MLP", "alpha": 0.08, "log2 k": 7, "prior": True}
    few_features = (
        steady
        | {"scaling": "l1", "equalize": True, "lasso": 2.5e-3, "weight_decay": 2e-4, "lr": 0.02, "activation": "elu"}
        | {"hidden": 16, "heads": 1, "input_dropout": 0.3, "dropout": 0.2, "attention_dropout": 0.4}
        | {"log2 k": 4, "normalization": "row", "consistency": 0.5, "temperature": 0.1, "confidence": 0.0}
    )
    return [
        start,
        steady,
        steady | {"shape": "MLP, then attention", "log2 k": 5},
        start | far_reaching,
        few_features | {"alpha": 0.15},
        few_features | {"shape": "two attention layers"},
    ]
