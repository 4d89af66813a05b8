"""Putting a list of entries into CSR order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pprcore._helpers import checks
from pprcore._helpers.sparse import CsrArrays


def group_by_row(rows: NDArray[Any], count: int) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """The offsets of `count` rows, and the stable order that sorts the entries. `rows` must be in range."""
    size = len(rows)
    if size > checks.MAX_NODES:
        raise ValueError(f"there are {size:,} entries, and the limit is {checks.MAX_NODES:,}: use mini-batches")
    # With a row for each entry, transposing is a counting sort.
    apart = CsrArrays(np.arange(size + 1), np.ascontiguousarray(rows, np.int32), np.zeros(size, np.float32))
    return apart.transposed(count)[:2]
