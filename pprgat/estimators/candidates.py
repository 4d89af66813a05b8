"""The networks that `fit` chooses among. Their settings were chosen on validation scores; see docs/accuracy.md."""

from typing import Any

Settings = dict[str, Any]

#: For a user who names settings, and for a huge graph: a dense layer, PPR attention beside a node's own state, a head.
SINGLE: Settings = {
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

_MIXED = SINGLE | {"architecture": "mixed", "attention_layers": 0, "output_layers": 0, "degrees": True}
_MIXED |= {"input_dropout": 0.4, "averaging": 0.9, "epochs": 300, "patience": 40, "validate_every": 4}
_NARROW = _MIXED | {"hidden": 32, "heads": 2, "residual": True, "lr": 0.02}
_CONVOLUTION = _MIXED | {"edge_layers": 4, "edge_weights": "sym", "skip": False, "dense_layers": 0, "residual": True}
_CONVOLUTION |= {"batch_norm": True, "input_dropout": 0.6, "dropout": 0.7}

#: Cheap ones come first, so that a small budget still buys a variety.
CANDIDATES: dict[str, Settings] = {
    "nearby labels": _MIXED | {"nearby_labels": 3},
    "links": _MIXED | {"links": True, "input_dropout": 0.5},
    "PPR attention": _MIXED | {"attention_layers": 1},
    "links and nearby labels": _MIXED
    | {"links": True, "nearby_labels": 3, "input_dropout": 0.6, "dropout": 0.6, "weight_decay": 2e-3},
    "mostly links": _NARROW
    | {"links": True, "input_dropout": 0.9, "dropout": 0.3, "weight_decay": 2e-4}
    | {"averaging": 0.0, "anneal": True, "epochs": 200, "patience": 200, "validate_every": 10},
    "neighbours": _NARROW
    | {"edge_layers": 2, "edge_weights": "sym", "batch_norm": True, "nearby_labels": 3, "masked_labels": 0.3}
    | {"input_dropout": 0.5, "dropout": 0.3, "anneal": True, "epochs": 200, "patience": 100},
    "convolution": _CONVOLUTION | {"attention_layers": 1, "nearby_labels": 3},
    "deep": _NARROW
    | {"edge_layers": 8, "dense_layers": 0, "norm": True, "masked_labels": 0.15, "clip": 0.5, "weight_decay": 0.0}
    | {"input_dropout": 0.2, "dropout": 0.0, "averaging": 0.0, "anneal": True, "patience": 100, "validate_every": 10},
}

#: Where labels are plentiful, networks underfit, and Muon gets much further than Adam in the same steps.
WIDE = CANDIDATES["deep"] | {"hidden": 64, "edge_layers": 5, "optimizer": "muon", "weight_decay": 0.1, "dropout": 0.2}
WIDE |= {"masked_labels": 0.3, "epochs": 200}

FAST = _MIXED | {"attention_layers": 1, "nearby_labels": 3, "links": True, "patience": 20, "epochs": 200}
#: A few features leave time for a second kind of neighbourhood, and links would drown them.
FAST_ON_FEW_FEATURES = _NARROW | {"attention_layers": 1, "edge_layers": 1, "batch_norm": True, "nearby_labels": 3}
FAST_ON_FEW_FEATURES |= {"averaging": 0.8, "patience": 20, "epochs": 200}

_CONSISTENT = SINGLE | {"alpha": 0.1, "k": 128, "normalization": "sym", "skip": False, "output_layers": 0}
_CONSISTENT |= {"consistency": 1.0, "temperature": 0.1, "confidence": 0.4, "weight_decay": 1e-2, "averaging": 0.9}
_CONSISTENT |= {"input_dropout": 0.5, "attention_dropout": 0.5, "epochs": 400, "patience": 100, "validate_every": 5}

#: With few labels, these also learn from the unlabelled nodes.
CONSISTENT: dict[str, Settings] = {
    "consistent attention": _CONSISTENT
    | {"dense_layers": 0, "output_layers": 1, "heads": 8, "attention_decay": 1.0, "averaging": 0.97, "lr": 0.02}
    | {"unlabelled": 256},
    "consistent PPR mean": _CONSISTENT | {"architecture": "pprgo", "consistency": 2.0, "input_dropout": 0.7},
    "consistent lasso": _CONSISTENT | {"architecture": "pprgo", "lasso": 2e-3, "weight_decay": 2e-3, "lr": 0.02},
    "consistent diffusion": _CONSISTENT
    | {"architecture": "appnp", "steps": 8, "attention_dropout": 0.2, "weight_decay": 5e-3, "temperature": 0.2}
    | {"unlabelled": 1000},
}
#: With few labels and no features. It needs no second label of a class to learn from.
LINK_CONVOLUTION = _CONVOLUTION | {"links": True, "degrees": False, "batch_norm": False, "residual": False}
LINK_CONVOLUTION |= {"edge_layers": 3, "dropout": 0.3}


def larger(settings: Settings) -> Settings:
    """For a network that was still improving when it ran out of epochs."""
    wider = {"hidden": 2 * settings["hidden"], "dropout": max(settings["dropout"], 0.1), "lr": 0.7 * settings["lr"]}
    return settings | wider | {"epochs": settings["epochs"] * 4 // 3}
