"""Numeric targets as users hold them, and the scale on which they are learned."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from pprcore._helpers import checks
from pprgat.columns.curves import Floats
from pprgat.columns.raw import spread

#: A target is bent until it is no more skewed than this.
MOST_SKEW = 1.0
#: The bends that are tried, in units of one over the target's spread.
BENDS = np.r_[0, 2 ** np.arange(-2, 24, 0.25)]
SENTINELS = -1, -99, -100, -999, -9999


def as_numbers(values: Any, unlabelled: Collection[Any] | None = None) -> tuple[Floats, list[str]]:
    """(rows, targets) with NaN for what is not known, and the targets' names."""
    names = list(map(str, getattr(values, "columns", ())))
    if hasattr(values, "isna"):  # pandas.NA is no float
        values = values.astype(object).where(values.notna(), None)
    elif isinstance(values, pl.DataFrame | pl.Series):
        values = values.to_numpy()
    elif isinstance(values, list | tuple) and (row := next((row for row in values if np.ndim(row)), None)) is not None:
        values = [[None] * len(row) if each is None else each for each in values]
    array = checks.array("labels", values)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(f"labels must have shape (nodes,) or (nodes, targets), not {array.shape}")
    absent = np.ma.getmaskarray(values) if isinstance(values, np.ma.MaskedArray) else np.zeros(array.shape, bool)
    for marker in ["", *(unlabelled or ())]:
        absent = absent | (array.astype(object) == marker if array.dtype.kind in "OU" else array == marker)
    numbers: Floats = np.full(array.shape, np.nan)
    try:
        numbers[~absent] = array[~absent].astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"labels must be numbers ({error}): see unlabelled=, or use NodeClassifier") from None
    if np.isinf(numbers).any():
        raise ValueError("labels holds an infinite value")
    numbers = numbers.reshape(len(array), -1)
    for column in numbers.T if unlabelled is None else ():
        below = np.unique(column[column < 0])
        if len(below) and below[0] in SENTINELS and (len(below) == 1 or below[0] <= -999):
            raise ValueError(
                f"{below[0]:g} in labels may be a value or mean no label. "
                f"Pass unlabelled=[{below[0]:g}] for no label, or unlabelled=[] to keep it"
            )
    return numbers, names or list(map(str, range(numbers.shape[1])))


class Scale(NamedTuple):
    """Each target becomes asinh(bend × (y − origin)), or y − origin without a bend, and is then standardised."""

    origins: Floats
    bends: Floats
    means: Floats
    spreads: Floats
    #: The bounds of a prediction, in the target's own units.
    lows: Floats
    highs: Floats

    @classmethod
    def fit(cls, values: Floats, names: list[str]) -> Self:
        """From (nodes, targets), with NaN for what is not known."""
        rows = []
        for name, column in zip(names, values.T, strict=True):
            if len(distinct := np.unique(known := column[~np.isnan(column)])) < 2:
                raise ValueError(f"the target {name!r} needs at least two different values to learn from")
            origin, bend = _bend(distinct)
            bent = _bent(known - origin, bend)
            # A bend is undone by an exponential, which must not run away. What is never negative stays so.
            low, high = distinct[[0, -1]] + np.array([-1, 1]) * (0 if bend else np.ptp(distinct))
            rows.append([origin, bend, bent.mean(), bent.std(), max(low, 0) if distinct[0] >= 0 else low, high])
        return cls(*np.array(rows).T)

    def apply(self, values: Floats) -> Floats:
        return ((_bent(values - self.origins, self.bends) - self.means) / self.spreads).astype(np.float32)

    def undo(self, scaled: Floats) -> Floats:
        values = scaled * self.spreads + self.means
        bent = self.bends > 0
        values[:, bent] = np.sinh(values[:, bent].clip(-100, 100)) / self.bends[bent]
        return (values + self.origins).clip(self.lows, self.highs)


def _bent(values: Floats, bend: Any) -> Floats:
    return np.where(bend > 0, np.arcsinh(bend * values), values)


def _bend(distinct: Floats) -> tuple[float, float]:
    """The mildest that will do. No bend spreads out equal values, such as many zeros, so each value counts once."""

    def skew(values: Floats) -> float:
        return float(np.mean(((values - values.mean()) / values.std()) ** 3))

    values = distinct[np.unique(np.r_[0, spread(len(distinct), 2**14), len(distinct) - 1])]
    side = np.sign(skew(values))
    origin = float(np.quantile(values, 0.01 if side > 0 else 0.99))  # where the short tail ends
    bends = BENDS / values.std()
    return origin, next((bend for bend in bends if side * skew(_bent(values - origin, bend)) <= MOST_SKEW), bends[-1])
