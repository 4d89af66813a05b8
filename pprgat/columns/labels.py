"""Labels as users hold them, and their stratified split."""

from collections.abc import Collection, Mapping, Set
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprgat.reading.labels import DOUBTFUL
from pprgat.reading.sources import listed

MANY_CLASSES = 50


def encode(labels: Any, unlabelled: Collection[Any] | None = None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Class indices (nodes,) or 0 and 1 (nodes, classes), with -1 where a node has no label; and the classes.

    `unlabelled` lists the values that mean no label, beside None, NaN, "" and what is masked. By default, -1 does.
    """
    markers = {str(marker).removesuffix(".0") for marker in ([-1] if unlabelled is None else unlabelled)}
    if (columns := getattr(labels, "columns", None)) is not None:
        if len(columns) > 1:
            return _from_indicators(np.array(labels, np.float64))[0], np.array(list(columns))
        labels = labels[columns[0]]
    if isinstance(labels, np.ma.MaskedArray):
        is_table = labels.ndim == 2 and labels.shape[1] > 1
        labels = np.ma.filled(labels.astype(np.float64), np.nan) if is_table else labels.ravel().tolist()
    if isinstance(labels, list | tuple) or hasattr(labels, "to_list"):  # NumPy would turn None or -1 into text
        return _from_objects(labels.to_list() if hasattr(labels, "to_list") else list(labels), markers)
    array = checks.array("labels", labels.toarray() if sp.issparse(labels) else labels)
    if array.ndim == 2 and array.shape[1] > 1:
        return _from_indicators(array)
    if array.ndim not in (1, 2) or array.size != len(array):
        raise ValueError(f"labels must have shape (nodes,) or (nodes, classes), not {array.shape}")
    array = array.ravel()
    if array.dtype.kind not in "biuf":
        return _from_objects(array.tolist(), markers)
    known = ~np.isnan(array) & ~np.isin(array, [int(text) for text in markers if text.lstrip("-").isdecimal()])
    values = array[known]
    if array.dtype.kind == "f":
        if (fractional := values[~np.isfinite(values) | (values != np.round(values))]).size:
            raise ValueError(f"labels must be classes, not measurements such as {fractional[0]}: see NodeRegressor")
        values = values.astype(np.int64)
    codes = np.full(len(array), -1)
    classes, codes[known] = np.unique(values, return_inverse=True)
    return codes, classes


def check_placeholders(classes: Collection[Any]) -> None:
    """Ask about a class that may stand for no label, and about -1 among other classes below 0."""
    if doubtful := [name for name in classes if str(name).lower() in DOUBTFUL]:
        raise ValueError(
            f"{listed(doubtful)} in labels may be a class or mean no label. Pass unlabelled={[*doubtful, -1]} for no "
            "label, or unlabelled=[-1] to keep the classes"
        )
    if -2 in classes:
        raise ValueError("labels has the class -2, so -1 may be one too. Pass unlabelled=[] if so, or unlabelled=[-1]")


def _from_objects(labels: list[Any], markers: Set[str]) -> tuple[NDArray[Any], NDArray[Any]]:
    def is_missing(label: Any) -> bool:
        # pandas.NA refuses comparisons, so it is told by its text.
        return label is None or str(label) in ("", "nan", "<NA>") or str(label).removesuffix(".0") in markers

    def is_group(label: Any) -> bool:
        return isinstance(label, Collection) and not isinstance(label, str | bytes) and getattr(label, "ndim", 1) > 0

    several = any(map(is_group, labels))
    ordered = several and all(is_group(row) and not isinstance(row, Set | Mapping) for row in labels)
    rectangular = ordered and all(len(row) == len(labels[0]) > 1 for row in labels)
    if rectangular and all(is_missing(value) or value in (-1, 0, 1) for row in labels for value in row):
        return _from_indicators(np.array(labels, dtype=np.float64))
    groups = [list(label) if is_group(label) else None if is_missing(label) else [label] for label in labels]
    try:
        classes = sorted({name for group in groups for name in group or ()})
    except TypeError:
        raise TypeError("labels must be all strings or all integers; mark unlabelled nodes with -1 or None") from None
    if not several and classes and not isinstance(classes[0], str | bytes | bool | np.bool_):
        codes, is_known = np.full(len(groups), -1), [group is not None for group in groups]
        codes[is_known], numbers = encode(np.array([group[0] for group in groups if group]), ())
        return codes, numbers
    index = {name: number for number, name in enumerate(classes)}
    names = np.array(classes)
    names = names.astype(str) if names.dtype.kind == "S" else names
    if not several:
        return np.array([-1 if group is None else index[group[0]] for group in groups], dtype=np.int64), names
    codes = np.zeros((len(groups), len(classes)), np.int8)
    for row, group in enumerate(groups):
        codes[row, slice(None) if group is None else [index[name] for name in group]] = -1 if group is None else 1
    return codes, names


def _from_indicators(array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"labels of shape (nodes, classes) must hold 0 and 1, not {array.dtype}")
    unlabelled = (np.isnan(array) | (array.astype(np.float32) == -1)).all(axis=1)
    faulty = np.flatnonzero(~unlabelled & ~np.isin(array, (0, 1)).all(axis=1))
    if len(faulty):
        raise ValueError(f"row {faulty[0]} of labels must hold only 0 and 1 or, if unlabelled, only -1 or NaN")
    codes = (array == 1).astype(np.int8)
    codes[unlabelled] = -1
    return codes, np.arange(array.shape[1])


def labelled(codes: NDArray[Any]) -> NDArray[np.intp]:
    return np.flatnonzero((codes if codes.ndim == 1 else codes[:, 0]) >= 0)


def check_learnable(codes: NDArray[Any], classes: NDArray[Any]) -> None:
    nodes = len(labelled(codes))
    if not nodes:
        raise ValueError("no node has a label")
    if len(classes) < 2:
        advice = "-1 means no label, unless you pass unlabelled=[]"
        raise ValueError(f"every label is {classes.tolist()[0]!r}, and two classes are needed ({advice})")
    if codes.ndim == 1 and len(classes) > max(MANY_CLASSES, nodes / 2):
        raise ValueError(f"{len(classes):,} classes on {nodes:,} labelled nodes look like ids or measurements")
    checks.fits_memory(16 * len(codes) * len(classes), f"Scoring {len(classes):,} classes")


def stratified(codes: NDArray[Any], nodes: NDArray[np.intp], share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Split `nodes` into those kept and about `share` held out, class by class. A class keeps at least one node.

    With several labels, a node counts towards its rarest one.
    """
    strata = codes[nodes]
    if strata.ndim > 1:
        strata = np.where(strata > 0, strata.sum(axis=0), np.inf).argmin(axis=1)
    shuffled = np.random.default_rng(seed).permutation(len(nodes))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    sizes = np.bincount(strata)
    # Rounding the running total keeps the overall share right when classes are small.
    taken = np.minimum(np.diff(np.round(np.cumsum(sizes) * share), prepend=0), sizes - 1)
    held = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes) < np.repeat(taken, sizes)
    return np.sort(nodes[order[~held]]), np.sort(nodes[order[held]])
