"""Columns of a feature table that repeat the labels, and would hand the model its test answers."""

from pathlib import Path

import numpy as np

from pprgat.columns.labels import labelled
from pprgat.reading.features import Schema
from pprgat.reading.tables import LABEL_NAMES, Note, listed, plain

#: With fewer labelled nodes outside the largest class, a match may be chance.
FEWEST_NODES = 10
SAMPLE = 1000


def without_copies(
    path: Path, values: np.ndarray, schema: Schema, codes: np.ndarray, note: Note
) -> tuple[np.ndarray, Schema]:
    """Leave out each column whose values match the classes one to one."""
    rows = labelled(codes)
    _, first, classes, sizes = np.unique(
        codes[rows], axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    if len(rows) - sizes.max(initial=0) < FEWEST_NODES or 2 * len(sizes) > len(rows):
        return values, schema
    typical, names = values[rows[first]], np.array(schema.names)
    classes = classes.ravel()
    fixed = (values[rows[:SAMPLE]] == typical[classes[:SAMPLE]]).all(axis=0)  # which rules out most columns
    fixed[fixed] = (values[np.ix_(rows, fixed)] == typical[:, fixed][classes]).all(axis=0)
    copies = []
    for name in dict.fromkeys(names[fixed & (typical != typical[0]).any(axis=0)].tolist()):
        own = np.flatnonzero(names == name)
        if not fixed[own].all() or len(np.unique(typical[:, own], axis=0)) < len(sizes):
            continue
        # An honest yes-or-no feature can separate two classes.
        if len(sizes) == 2 and len(own) == 1 and not any(word in plain(name) for word in LABEL_NAMES):
            note(f"{path}: column {name!r} alone tells the classes apart. If it is the label, pass --ignore-column")
        else:
            copies.append(name)
    if not copies:
        return values, schema
    kept = np.flatnonzero(~np.isin(names, copies))
    if not len(kept):
        raise ValueError(f"{path} only repeats the labels, in {listed(copies)}. Leave out --features")
    note(f"{path}: columns {listed(copies)} repeat the labels, and are not features")
    return values[:, kept], Schema(schema.kind, names[kept].tolist(), [schema.categories[at] for at in kept.tolist()])
