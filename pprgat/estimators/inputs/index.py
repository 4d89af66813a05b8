"""Finding nodes by their ids, and the ids that pandas and polars objects carry."""

import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from backends.common.tasks import Nodes
from pprcore._helpers import checks
from pprgat.reading import names
from pprgat.reading.ids import hint, numbered

#: Some nodes: their ids, their positions if no id is a number, or a mask.
type Wanted = ArrayLike | Iterable[Any]


class Index:
    """The ids of a graph's nodes, as whole numbers or as text. 7 and "7" are the same id."""

    def __init__(self, ids: pl.Series, positional: bool = False) -> None:
        self.ids, self.positional = ids, positional

    @classmethod
    def of_count(cls, count: int) -> Self:
        return cls(pl.int_range(count, dtype=pl.Int32, eager=True), positional=True)

    @cached_property
    def as_text(self) -> pl.Series | None:
        """None if the ids are the positions."""
        if self.positional or not len(self.ids):
            return None
        text = self.ids.cast(pl.String)
        return None if text[-1] == str(len(text) - 1) and text.equals(numbered(len(text))) else text

    def find(self, keys: pl.Series) -> Nodes:
        """Each key's position, or -1."""
        own = keys.cast(self.ids.dtype, strict=False)
        if self.positional or not len(self.ids):
            found = (own.fill_null(-1) if own.has_nulls() else own).to_numpy()  # filling takes a tenth of a small call
            found = np.where((found >= 0) & (found < len(self.ids)), found, -1)
        else:
            order, ordered = self._sorted
            places = ordered.search_sorted(own).clip(upper_bound=len(order) - 1)
            found = np.where(ordered.gather(places).eq_missing(own), order[places.to_numpy()], -1)
        if keys.dtype == pl.String != own.dtype:  # "007" is not 7
            found[own.cast(pl.String).ne_missing(keys).to_numpy()] = -1
        return found.astype(np.int32)

    def require(self, name: str, keys: pl.Series) -> Nodes:
        if ((found := self.find(keys)) < 0).any():
            missing = keys.filter(found < 0)[0]
            advice = hint(str(missing), self.ids.cast(pl.String))
            raise ValueError(f"{name} holds {missing!r}, which is not a node of the graph{advice}")
        return found

    def positions(self, name: str, wanted: Wanted) -> Nodes:
        """Of `wanted`, in its order and with its repeats."""
        keys, values = split_keys(wanted) if is_pandas(wanted) else (None, wanted)
        column = as_column(values)
        if column.dtype == pl.Boolean:
            if keys is not None:
                return self.require(name, keys.filter(column))
            if len(column) != len(self.ids):
                raise ValueError(f"{name} is a mask of {len(column):,} entries for {len(self.ids):,} nodes")
            return column.arg_true().cast(pl.Int32).to_numpy()
        if column.dtype.is_integer() and not self._has_numbers:
            return checks.nodes(name, column.to_numpy(), len(self.ids))
        return self.require(name, column)

    @cached_property
    def _sorted(self) -> tuple[Nodes, pl.Series]:
        order = self.ids.arg_sort()
        return order.to_numpy().astype(np.int32), self.ids.gather(order).rechunk()

    @cached_property
    def _has_numbers(self) -> bool:
        return self.ids.dtype != pl.String or bool(self.ids.str.contains(r"^-?\d+$").any())


def is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever holds such a frame has imported it
    return bool(pandas and isinstance(value, pandas.DataFrame | pandas.Series))


def as_column(values: Any) -> pl.Series:
    """Ids or a mask. What is neither a whole number nor a Boolean, such as a tuple, is known by its text."""
    if isinstance(values, pl.Series):
        return values if values.dtype.is_integer() or values.dtype == pl.Boolean else values.cast(pl.String)
    if hasattr(values, "shape"):
        array = np.atleast_1d(checks.array("nodes", values))
        if array.ndim != 1:
            raise ValueError(f"nodes are listed in a flat sequence, not one of shape {array.shape}")
        if array.dtype.kind in "biu":
            return pl.Series(array)
        values = array.tolist()
    values = [values] if isinstance(values, str | int) else list(values)
    values = [value.item() if getattr(value, "ndim", None) == 0 else value for value in values]
    types = set(map(type, values))
    if types == {bool} or (types == {int} and max(map(abs, values)) < 2**63):
        return pl.Series(values)
    return pl.Series(list(map(str, values)), dtype=pl.String)


def distinct(name: str, ids: pl.Series) -> pl.Series:
    if ids.has_nulls():
        raise ValueError(f"{name} has a row without an id")
    if ids.n_unique() < len(ids):
        raise ValueError(f"{name} lists the node {ids.filter(ids.is_duplicated())[0]!r} twice")
    return ids


def split_keys(value: Any) -> tuple[pl.Series | None, Any]:
    """The ids of a value's rows, and the rest of it. An array has none, and pandas's default index is none."""
    if isinstance(value, Mapping):
        return as_column(value), list(value.values())
    if is_pandas(value) and (value.index.name or not np.array_equal(value.index, np.arange(len(value)))):
        return as_column(value.index), value
    if found := [name for name in getattr(value, "columns", ()) if names.plain(str(name)) in names.IDS]:
        keys = as_column(value[found[0]])
        if keys.n_unique() == len(keys):
            return keys, value[[name for name in value.columns if name != found[0]]]
    return None, value
