"""The PPR store of ``--ppr``, matched to the nodes of the files that were read."""

from contextlib import suppress
from pathlib import Path

import polars as pl

from pprcore import store
from pprcore.store.renumbering import RenumberedStore, match_nodes
from pprgat.reading import GraphData
from pprgat.reading.ids import positions


def store_for(folder: Path | None, data: GraphData) -> Path | RenumberedStore | None:
    """Other files may add nodes to an edge file's, or change their order: the store's names then tell its nodes."""
    if folder is None:
        return None
    header = store.read_header(folder)
    try:
        match_nodes(folder, header, data.graph)
    except ValueError as error:
        names = store.read_ids(folder)
        if names is not None and ((nodes := positions(pl.Series(names, dtype=pl.String), data.ids)) >= 0).all():
            with suppress(ValueError):
                match_nodes(folder, header, data.graph, nodes)
                return RenumberedStore(folder, nodes)
        raise ValueError(f"{error}. Give pprgat ppr the same edges, --directed and --weight-column") from None
    return folder
