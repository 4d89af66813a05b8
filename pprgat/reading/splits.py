"""Which nodes are for training, for validation and for the test."""

from collections.abc import Callable

import numpy as np
import polars as pl

from pprgat.reading import arrays, names
from pprgat.reading.formats import read_table
from pprgat.reading.ids import Nodes, Rows
from pprgat.reading.sources import Source
from pprgat.reading.tables import Table

TRAIN, VAL, TEST, NONE = 0, 1, 2, -1
PARTS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
PARTS |= dict.fromkeys(["val", "valid", "validation", "dev"], VAL)


def read_split(source: Source, nodes: Nodes) -> Rows:
    if source.is_array:
        return _from_masks(source)
    table = read_table(source, nodes.ids)
    id_column = nodes.id_column(table)
    others = [column for column in table.columns if column not in (id_column, *table.index)]
    cells = table.texts(table.find(names.SPLITS) or (others or table.columns)[-1])
    return Rows(source, _parts(table, cells), nodes.ids_of(table, id_column))


def split_beside(table: Table, ids: Callable[[], pl.Series | None]) -> Rows | None:
    """That of a table of labels. Left unread, its test labels would be learned."""
    column = table.find(names.SPLITS)
    if column is None or not table.texts(column).str.to_lowercase().is_in(["train", "training"]).any():
        return None
    table.source.note(f"column {column!r} is the split")
    return Rows(table.source, _parts(table, table.texts(column)), ids())


def _parts(table: Table, cells: pl.Series) -> np.ndarray:
    found = cells.str.to_lowercase().replace_strict(PARTS, default=None, return_dtype=pl.Int8)
    table.refuse(found.is_null() & cells.is_not_null(), lambda row: f"{cells[row]!r} is not train, val or test")
    return found.fill_null(NONE).to_numpy()


def _from_masks(source: Source) -> Rows:
    index, parts = source.options.split_index, None
    for word, part in PARTS.items():
        if (mask := arrays.stored(source, f"{word}_masks", f"{word}_mask")) is None:
            continue
        parts = np.full(max(mask.shape, default=0), NONE, np.int8) if parts is None else parts
        if mask.ndim > 2 or len(parts) not in mask.shape or not np.isin(mask, (0, 1)).all():
            source.fail(f"each mask must hold True or False for {len(parts):,} nodes")
        # PyG has a column for each split, and may have one test mask for all.
        splits = np.atleast_2d(mask if mask.shape[-1] == len(parts) else mask.T).astype(bool)
        if not 0 <= index < len(splits) and (len(splits) > 1 or part == TRAIN):
            raise ValueError(f"{source} holds {len(splits)} splits, so --split-index must be below {len(splits)}")
        if (parts[chosen := splits[index % len(splits)]] != NONE).any():
            source.fail("a node is in two of the masks")
        parts[chosen] = part
    if parts is None:
        raise ValueError(f"{source} needs 'train_mask' or 'train_masks', with True or False for each node")
    return Rows(source, parts, arrays.stored_ids(source, len(parts)))
