"""Weights as plain arrays, which both backends read and write.

The names are those of the torch ``state_dict``, and matrices are (inputs, outputs).
"""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from pprcore._helpers import checks

NamedWeights = dict[str, NDArray[Any]]


def matched(arrays: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]) -> NamedWeights:
    """The arrays, if they are exactly those that `shapes` lists. Call it before changing any weight."""
    missing, unknown = [name for name in shapes if name not in arrays], [name for name in arrays if name not in shapes]
    if missing or unknown:
        raise ValueError(f"the arrays are for a model with other options: missing {missing}, unexpected {unknown}")
    found = {name: checks.array(name, arrays[name]) for name in shapes}
    for name, array in found.items():
        if array.dtype.kind != "f":
            raise TypeError(f"{name} must hold floats, not {array.dtype}")
        if array.shape != tuple(shapes[name]):
            raise ValueError(f"{name} has shape {array.shape}, but the model needs {tuple(shapes[name])}")
    return found
