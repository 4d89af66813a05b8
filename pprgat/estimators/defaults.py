"""The recipe that `NodeClassifier` trains with, where the user says nothing else."""

from typing import Any

from pprgat.training.recipe import Recipe

#: A dense layer, an attention layer with a path for the node's own features, and a dense layer.
DEFAULTS: dict[str, Any] = {
    "architecture": "pprgat",
    "scaling": "none",  # `Scaler` does it
    "mode": "topk",
    "normalization": "row",
    "v2": False,
    "prior": True,
    "dense_layers": 1,
    "attention_layers": 1,
    "output_layers": 1,
    "hidden": 64,
    "heads": 4,
    "skip": True,
    "residual": False,
    "norm": False,
    "activation": "relu",
    "input_dropout": 0.2,
    "dropout": 0.5,
    "attention_dropout": 0.2,
    "patience": 30,
    "validate_every": 2,
    "optimizer": "adam",
    "weight_decay": 5e-4,
}
#: Below this many, a dropped feature has no other to stand in for it.
FEW_FEATURES = 64


def recipe_for(features: Any, settings: dict[str, Any]) -> Recipe:
    few = features is None or features.shape[1] < FEW_FEATURES
    recipe = Recipe.of(DEFAULTS | ({"input_dropout": 0.0} if few else {}) | settings)
    if recipe.scaling != "none" or recipe.equalize or recipe.consistency:
        raise ValueError("the settings scaling, equalize and consistency apply to the built-in data sets only")
    return recipe
