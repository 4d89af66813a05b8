"""Edge lists, adjacency matrices and graphs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore import Graph
from pprgat.reading import arrays, formats, names
from pprgat.reading.ids import Rows, factorize, look_alikes, numbered, positions
from pprgat.reading.sources import Source, all_of, listed
from pprgat.reading.tables import Table
from pprgat.reading.values import typed

#: A comment among the first lines, such as KONECT's ``% bip``.
SAYS_BIPARTITE = rb"(?im)^[#%](\s*bip\b|.*(?<!non-)(?<!not )\bbipartite\b)"
#: ``0 1 {'weight': 9}``, as NetworkX's ``write_edgelist`` writes by default.
EDGE_WITH_DICT = rb"(#.*\n|\r?\n)*+\S+ \S+ \{.*\}\s*(\n|$)"
#: Unix time since 1980 in seconds or finer, or a date.
TIME = r"^(([3-9]\d{8}|[12]\d{9}(\d{3}){0,3})(\.\d*)?$|(19|20)\d\d(-\d\d-|[01]\d[0-3]\d$))"


@dataclass
class Edges(Rows):
    """`values` is a square COO matrix in which repeated rows are not added up yet."""

    #: Whether the format says that the edges have a direction, or None if it does not say.
    directed: bool | None = None
    #: With two kinds of node, what stands before a colon in the ids of each.
    kinds: Sequence[str] = ()
    #: The columns of the sources, the targets and the weights, for the summary.
    columns: str = ""
    is_matrix: bool = False


def read_edges(source: Source) -> Edges:
    if source.is_array:
        return _from_array(source)
    start = source.read_bytes(4096) if source.format is not None and source.value.is_file() else b""  # not a pipe
    if not (formats.is_network(source) or re.match(EDGE_WITH_DICT, start)):
        return _from_table(formats.read_table(source), bool(re.search(SAYS_BIPARTITE, start)))
    graph = formats.read_network(source)
    table = formats.attribute_table(source, ["source", "target"], graph.edges(data=True))
    if (nodes := pl.Series(map(str, graph), dtype=pl.String)).n_unique() < len(nodes):
        source.fail(f"two nodes are both written {nodes.filter(nodes.is_duplicated())[0]!r}")
    edges = _by_name(source, [*table.cells[:, :2], nodes], _weights(table, weight := _weight_column(table), 1), ())
    edges.directed = graph.is_directed() if source.format in formats.SAY_DIRECTION else None
    edges.columns = f"weights in {weight!r}" if weight else ""
    return edges


def _from_table(table: Table, says_bipartite: bool) -> Edges:
    source = table.source
    if len(table.columns) < 2:
        table.fail(0, "an edge needs two ids, separated by a comma, a semicolon, a tab or spaces")
    first, second, weight = _roles(table)
    steps = partial(table.ids, first), partial(table.ids, second), partial(_weights, table, weight)
    sources, targets, weights = all_of(steps)
    kinds, bipartite = (names.stem(first), names.stem(second)), source.options.bipartite
    if bipartite is None and (says_bipartite or {kinds, kinds[::-1]} & names.TWO_KINDS):
        bipartite = sources.cast(pl.String).is_in(targets.cast(pl.String).implode()).any()  # or they are apart already
    if not (table.named and all(kinds) and kinds[0] != kinds[1]):
        kinds = "source", "target"
    edges = _by_name(source, [sources, targets], weights, kinds if bipartite else ())
    if pl.String in (sources.dtype, targets.dtype) and len(alike := look_alikes(edges.ids)):
        if sources.dtype != targets.dtype and alike.str.ends_with(".0").any():  # pandas made one column floats
            source.fail(f"ids such as {listed(alike, 2)} look alike. Write both ends as whole numbers")
        source.note(f"ids that look alike are different nodes: {listed(alike, 4)}")
    shown = [repr(column) if table.named else f"column {column}" for column in (first, second, weight)]
    edges.columns = f"from {shown[0]} to {shown[1]}" + (f", weights in {shown[2]}" if weight else "")
    return edges


def _roles(table: Table) -> tuple[str, str, str | None]:
    """The columns of the sources, the targets and the weights."""
    options, weight = table.source.options, _weight_column(table)
    given = (options.source_column, "--source-column"), (options.target_column, "--target-column")
    first, second = _ends(table, weight, *(None if name is None else table.column(name, flag) for name, flag in given))
    if options.weight_column is not None and weight in (first, second):
        table.source.fail("the source, the target and the weight must be in different columns")
    others = [column for column in table.columns if column not in (first, second) and not names.is_saved_index(column)]
    if not table.named and others and options.weight_column is None:
        weight = _unnamed_weight(table, others)
    if unused := [column for column in others if column != weight]:
        table.source.note(f"unused columns {listed(unused)}" + "; see --weight-column" * (weight is None))
    return first, second, weight if weight in others else None


def _weight_column(table: Table) -> str | None:
    if (given := table.source.options.weight_column) is None:
        return table.find({"weight"}) or table.find(names.WEIGHTS)
    return None if table.source.options.unweighted else table.column(given, "--weight-column")


def _ends(table: Table, weight: str | None, *given: str | None) -> tuple[str, ...]:
    """By their names or, where only two columns can hold ids, by their order. Either may be given."""
    others = {name for name in table.columns if names.plain(name) in names.NO_ENDS or names.is_saved_index(name)}
    columns = [name for name in table.columns if name not in {weight, *others} - {*given}]
    pairs = [pair for pair in product(*([end] if end else columns[:100] for end in given)) if len({*pair}) > 1]
    found = [pair for pair in pairs if _are_ends(pair[0], pair[1], set(pair) == set(columns[:2]))]
    if table.named and len(found) == 1:
        return found[0]
    if not pairs or (len(columns) > 2 and not all(given) and (table.named or any(given))):
        table.source.fail(f"which of {listed(table.columns)} are the ends? Pass --source-column and --target-column")
    return pairs[0]


def _are_ends(first: str, second: str, lead: bool) -> bool:
    """Two kinds of node, or names that differ in one word. ``lat1`` and ``lat2`` count only if they `lead`."""
    ours, theirs = set(names.words(first)), set(names.words(second))
    is_sure = ours & theirs <= {"id", "node"} and ours not in ({"start"}, {"a"}, {"1"})
    ours, theirs = ours - theirs - {"id"}, theirs - ours - {"id"}
    is_pair = ("".join(ours), "".join(theirs)) in names.ENDS and (lead or is_sure)
    return is_pair or (names.stem(first), names.stem(second)) in names.TWO_KINDS


def _unnamed_weight(table: Table, others: list[str]) -> str | None:
    """Without a header, a third column holds the weights unless it holds times."""
    values, gaps = table.cells[others[0]], table.cells[others[-1]].is_null()
    advice = "If each lists a node's neighbours, end the file's name in .adjlist; else see --weight-column"
    table.refuse(gaps != gaps[0], lambda row: f"the rows differ in length. {advice}")
    if len(others) > 1 or not values.str.contains(r"^[-+]?\.?\d").any():
        advice = "Pass --weight-column with the weights' number or 'none'; see also --source-column and --bipartite"
        table.source.fail(f"it has {len(table.columns)} columns and no header. {advice}. Save a matrix as .mtx or .npy")
    if values.str.contains(TIME).all():
        table.source.note(f"column {others[0]} holds times such as {values[0]}, which are not weights")
        return None
    return others[0]


def _weights(table: Table, column: str | None, default: float = np.nan) -> np.ndarray | None:
    if column is None:
        return None
    advice = "; pass --weight-column none if these are not weights"
    weights = typed(table, column, "number", advice).cast(pl.Float64).fill_null(default)
    faulty, cells = ~weights.is_finite() | (weights < 0), table.cells[column]
    table.refuse(faulty, lambda row: f"a weight must be 0 or more, not {cells[row] or 'blank'}{advice}")
    return weights.to_numpy()


def _by_name(source: Source, ends: Sequence[pl.Series], weights: np.ndarray | None, kinds: Sequence[str]) -> Edges:
    """`ends` are the sources and the targets, and then any other nodes."""
    prefixed = [f"{kind}:" + side.cast(pl.String) for kind, side in zip(kinds, ends, strict=False)]
    ids, places = factorize(prefixed or ends)
    entries = np.ones(len(ends[0])) if weights is None else weights, tuple(places[: 2 * len(ends[0])].reshape(2, -1))
    return Edges(source, sp.coo_array(entries, shape=(len(ids), len(ids))), ids, kinds=kinds)


def _from_array(source: Source) -> Edges:
    array, options = arrays.read_array(source, "edges"), source.options
    kinds = ("source", "target") if options.bipartite else ()
    is_dense = not sp.issparse(array) and source.format != ".mtx"
    if is_dense and array.ndim == 2 and 2 in array.shape and array.dtype.kind in "iuU":
        if array.shape == (2, 2):
            source.fail("a 2 × 2 integer array may be a matrix or two edges. Save a matrix as floats, edges as a table")
        ends = list(map(pl.Series, array if len(array) == 2 else array.T))
        weights = None if options.unweighted else arrays.stored(source, "edge_weight", "edge_weights")
        with source.parsing(ValueError):
            return _by_name(source, ends, None if weights is None else weights.astype(float), kinds)
    if array.ndim != 2 or array.dtype.kind not in "biuf" or (array.shape[0] != array.shape[1] and not kinds):
        advice = "Pass --bipartite if the rows and the columns are two kinds of node"
        source.fail(f"edges must be a square matrix or two rows of ids, not {array.dtype} {array.shape}. {advice}")
    matrix = sp.coo_array(array != 0 if options.unweighted else array, dtype=np.float64)
    if not kinds:
        return Edges(source, matrix, arrays.stored_ids(source, array.shape[0]), is_matrix=True)
    start = int(source.format == ".mtx") if options.first_id is None else options.first_id
    ids = pl.concat([f"{kind}:" + numbered(size, start) for kind, size in zip(kinds, array.shape, strict=True)])
    matrix = sp.coo_array((matrix.data, (matrix.row, matrix.col + array.shape[0])), shape=(len(ids), len(ids)))
    return Edges(source, matrix, ids, kinds=kinds)


def to_graph(edges: Edges, ids: pl.Series, directed: bool) -> Graph:
    """On the nodes `ids`, which may be more than the edges name."""
    source, weights, ends = edges.source, edges.values.data, np.array(edges.values.coords)
    if len(faulty := weights[~np.isfinite(weights) | (weights < 0)]):
        source.fail(f"a weight is {faulty[0]}; pass --weight-column none if these are not weights")
    ends = ends if ids.equals(edges.ids) else positions(edges.ids, ids)[ends]
    matrix = sp.csr_array((weights, tuple(ends)), shape=(len(ids), len(ids)))
    if repeats := len(weights) - matrix.nnz:
        source.note(f"rows that repeat an edge add to its weight: {repeats:,} of them")
    if not directed:
        reverse = matrix.T.tocsr()
        if (matrix.data != 1).any() and (unequal := (reverse > matrix).multiply(matrix).count_nonzero()):
            source.note(f"the two directions differ in weight for {unequal:,} of the edges, which take the larger")
        matrix = matrix.maximum(reverse)
    with source.parsing(ValueError):
        return Graph(matrix)
