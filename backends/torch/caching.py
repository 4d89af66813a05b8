"""Remembering what was derived from some tensors, for as long as they live and stay unchanged."""

from collections.abc import Callable, Sequence
from functools import wraps

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from backends.torch import _compat


def cached[Size, T](derive: Callable[[Sequence[Tensor], Size], T]) -> Callable[[Sequence[Tensor], Size], T]:
    """Keep the last result for each first tensor. The result must not refer to that tensor, or neither is freed."""
    results = WeakIdKeyDictionary()

    @wraps(derive)
    def look_up(tensors: Sequence[Tensor], size: Size) -> T:
        edits = [_compat.edit_count(tensor) for tensor in tensors]
        if None in edits:
            return derive(tensors, size)
        key, *others = tensors
        state, known = (edits, [id(other) for other in others], size), results.get(key)
        if known is None or known[0] != state:
            known = results[key] = state, derive(tensors, size), others  # while they are held, their ids are theirs
        return known[1]

    return look_up
