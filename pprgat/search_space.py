"""The settings that the search tries, and where it starts."""

from dataclasses import dataclass, field
from typing import Any

SHAPES = {
    "two attention layers": {"dense_layers": 0, "attention_layers": 2, "output_layers": 0},
    "MLP, then attention": {"dense_layers": 1, "attention_layers": 1, "output_layers": 0},
    "attention, then MLP": {"dense_layers": 0, "attention_layers": 1, "output_layers": 1},
}
DROPOUTS = ("input_dropout", "dropout", "attention_dropout")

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
        draw.between("alpha", *((0.1, 0.7) if inductive else (0.03, 0.3)))
    if architecture in ("pprgat", "pprgo"):
        draw.power_of_two("k", *((5, 7) if plus else (4, 6)))
        draw.among("normalization", "sym", "row")
    if architecture == "pprgat" and "prior" not in base:
        draw.among("prior", True, False)
    (_ppi if inductive else _citation)(draw, architecture, plus)
    return draw.settings


def _citation(draw: Draw, architecture: str, plus: bool) -> None:
    draw.among("scaling", "l1", "l2")
    draw.between("weight_decay", 2e-4, 3e-3)
    if draw.settings["scaling"] == "l2":  # rows of unit length are several times longer than rows that sum to 1
        draw.settings["weight_decay"] = round(8 * draw.settings["weight_decay"], 5)
    draw.between("lr", 0.005, 0.03)
    draw.among("averaging", 0.0, 0.9)
    for name in DROPOUTS[: 2 if architecture == "mlp" else 3]:
        draw.tenths(name, 0.2, 0.8)
    draw.among("activation", "elu", "relu")
    if architecture in ("pprgat", "gat"):
        draw.settings |= SHAPES[draw.trial.suggest_categorical("shape", _shapes(plus and architecture == "pprgat"))]
    if plus:
        draw.between("consistency", 0.3, 3)
        draw.between("temperature", 0.1, 0.6)
        draw.among("confidence", 0.0, 0.4, 0.6)
        draw.settings |= {"unlabelled": 256, "patience": 200}


def _shapes(pprgat_plus: bool) -> list[str]:
    """Two layers of many PPR neighbours would reach the whole graph from every batch of unlabelled nodes."""
    return list(SHAPES)[1:] if pprgat_plus else list(SHAPES)


def borrowed(own: dict[str, Any], other: dict[str, Any], model: str) -> dict[str, Any]:
    """This model's best draw, with the training settings of another model's."""
    kept = {"prior", "log2 k"} | ({"shape"} if other.get("shape") not in _shapes(model == "pprgat-plus") else set())
    return own | {name: value for name, value in other.items() if name in own.keys() - kept}


def _ppi(draw: Draw, architecture: str, plus: bool) -> None:
    draw.between("lr", 0.015, 0.05)
    draw.between("weight_decay", 0.01, 0.3)
    draw.among("output_layers", 1, 2)
    if plus:
        draw.settings |= {"v2": True, "epochs": 25}
        if architecture == "pprgat":
            draw.among("mode", "local", "union")


def first_guesses(model: str, inductive: bool) -> list[dict[str, Any]]:
    """For the citation graphs, the published settings of GAT and of APPNP, as far as they apply."""
    shared = {"normalization": "sym", "prior": True}
    if inductive:
        shared |= {"lr": 0.03, "weight_decay": 0.05, "mode": "local", "log2 k": 5}
        return [
            shared | {"output_layers": 1, "alpha": 0.25},
            shared | {"output_layers": 2, "alpha": 0.5, "prior": model in ("pprgat", "pprgatv2")},
        ]
    shared |= {"scaling": "l1", "weight_decay": 5e-4, "averaging": 0.0}
    shared |= {"consistency": 1.0, "temperature": 0.2, "confidence": 0.0}
    first_shape = "attention, then MLP" if model == "pprgat-plus" else "two attention layers"
    return [
        shared
        | dict.fromkeys(DROPOUTS, 0.6)
        | {"lr": 0.005, "activation": "elu", "shape": first_shape, "alpha": 0.25, "log2 k": 5},
        shared
        | dict.fromkeys(DROPOUTS, 0.5)
        | {"lr": 0.01, "activation": "relu", "shape": "MLP, then attention", "alpha": 0.1, "log2 k": 6},
    ]
