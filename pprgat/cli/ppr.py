"""``pprgat ppr``"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pprgat.cli.options import Directed, FirstId, Header, WeightColumn, given, note, tell

if TYPE_CHECKING:
    import numpy as np
    import polars as pl


def ppr(
    edges: Annotated[Path, Argument(exists=True, dir_okay=False, help="An edge list or an adjacency matrix.")],
    out: Annotated[Path, Option(help="Source, target, score as .csv, .tsv, .parquet or .xlsx; or a SciPy .npz.")],
    alpha: Annotated[float, Option(help="The teleport probability.")] = 0.25,
    eps: Annotated[float, Option(help="The tolerance.")] = 1e-4,
    k: Annotated[int, Option(min=1, help="Targets per source.")] = 32,
    sources: Annotated[
        list[str] | None, Option(help="An id, ids joined by commas, or a file with one on each line; repeatable.")
    ] = None,
    directed: Directed = None,
    header: Header = None,
    weight_column: WeightColumn = None,
    first_id: FirstId = None,
) -> None:
    """Write each node's top-k personalized PageRank."""
    from pprcore import approx_ppr_topk
    from pprgat import writing
    from pprgat.reading import Options, read_graph

    files = [Path(source) for source in sources or () if _is_file(source)]
    writing.check_destination(out, edges, *files, endings=(*writing.TABLES, ".npz"))
    options = Options(**given(directed=directed, header=header, weight_column=weight_column, first_id=first_id))
    data = read_graph(edges, options=options, note=note)
    tell(f"Read {str(data).removesuffix(', no features')}")
    rows = _rows(sources, data.ids, edges)
    matrix = approx_ppr_topk(data.graph, alpha, eps, k, rows, progress=len(rows) > 50_000)
    writing.write_ppr(matrix, rows, data.ids, out)
    tell(f"Wrote {matrix.nnz:,} scores of {len(rows):,} sources to {out}")


def _is_file(source: str) -> bool:
    return os.path.isfile(source)  # unlike Path.is_file, it takes a long list of ids as well


def _rows(sources: list[str] | None, ids: "pl.Series", edges: Path) -> "np.ndarray":
    import numpy as np
    import polars as pl

    from pprgat.reading.ids import find
    from pprgat.reading.tables import HEADINGS, plain
    from pprgat.reading.text import read_text

    if not sources:
        return np.arange(len(ids))
    names = []
    for source in sources:
        if source in ids:
            names.append(source)
        elif _is_file(source):
            lines = [line.strip().strip('"') for line in read_text(Path(source)).split("\n") if line.strip()]
            has_header = bool(lines) and lines[0] not in ids and plain(lines[0]) in HEADINGS
            names += [line for line in lines[has_header:] if not line.startswith("# ")]
        else:
            names += [name.strip() for name in source.split(",")]
    if not names:
        raise ValueError("--sources names no node")
    return find(pl.Series(names).unique(maintain_order=True), ids, edges)
