"""Moving weights to and from the plain arrays of ``backends.common.weights``."""

from collections.abc import Mapping
from typing import Any

from keras import ops

from backends.common.weights import NamedWeights, matched


def to_arrays(layer: Any) -> NamedWeights:
    """A copy of a `PPRGATLayer`'s or a `PPRGAT`'s weights, in at least float32."""
    return {
        name: ops.convert_to_numpy(weight if weight.dtype == "float64" else ops.cast(weight, "float32")).copy()
        for name, weight in _named(layer).items()
    }


def load_arrays(layer: Any, arrays: Mapping[str, Any]) -> None:
    """Set all weights or, if the arrays do not fit, none."""
    weights = _named(layer)
    for name, array in matched(arrays, {name: weight.shape for name, weight in weights.items()}).items():
        weights[name].assign(array)


def _named(layer: Any) -> dict[str, Any]:
    if not hasattr(layer, "named_weights"):
        raise TypeError(f"expected a PPRGATLayer or a PPRGAT, not {type(layer).__name__}; go layer by layer")
    if not layer.built:
        raise ValueError(f"{layer.name} has no weights yet: call it once, or call build((None, features))")
    return {name: weight for name, weight in layer.named_weights().items() if weight is not None}
