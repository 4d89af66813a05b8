"""Edge lists, adjacency matrices and graphs."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations

import numpy as np
import polars as pl
import scipy.sparse as sp

from pprcore import Graph
from pprgat.reading import arrays, names, networks
from pprgat.reading.formats import is_text, read_table
from pprgat.reading.frames import UNNAMED_INDEX
from pprgat.reading.ids import factorize, in_order, look_alikes, numbered, positions
from pprgat.reading.sources import Source, all_of, listed
from pprgat.reading.tables import Table
from pprgat.reading.values import typed

#: A comment among the first lines, such as KONECT's ``% bip``.
SAYS_BIPARTITE = r"(?im)^[#%](\s*bip\b|.*(?<!non-)(?<!not )\bbipartite\b)"
NAME_THE_ENDS = "--source-column and --target-column"


@dataclass(frozen=True)
class Edges:
    #: Sources and targets, (2, rows of the file). Repeated rows are not added up yet.
    ends: np.ndarray
    weights: np.ndarray | None
    num_nodes: int
    #: None for a matrix, whose rows are numbered once the other files are known.
    ids: pl.Series | None
    #: Whether the format says that the edges have a direction, or None if it does not say.
    directed: bool | None = None
    #: With two kinds of node, what stands before a colon in the ids of each.
    kinds: tuple[str, ...] = ()
    #: The columns of the sources, the targets and the weights, for the summary.
    columns: str = ""
    is_matrix: bool = False


def read_edges(source: Source) -> Edges:
    if source.is_array:
        return _from_array(source)
    text = source.read_text() if is_text(source) else None
    if networks.is_network(source) or (text and networks.EDGE_WITH_DICT.match(text)):
        return _from_network(source)
    table = read_table(source, text=text)
    if len(table.columns) < 2:
        table.fail(0, "an edge needs two ids, separated by a comma, a semicolon, a tab or spaces")
    first, second, weight = _roles(table)
    steps = partial(table.ids, first), partial(table.ids, second), partial(_weights, table, weight)
    sources, targets, weights = all_of(steps)
    kinds = (names.stem(first), names.stem(second))
    said = _are_two_kinds(first, second) or _are_two_kinds(second, first)
    said = said or bool(text and re.search(SAYS_BIPARTITE, text[:4096]))
    bipartite = source.options.bipartite
    if bipartite is None and said:  # ids that are apart already need no prefix
        bipartite = sources.cast(pl.String).is_in(targets.cast(pl.String).implode()).any()
    if not (table.named and all(kinds) and kinds[0] != kinds[1]):
        kinds = "source", "target"
    edges = _by_name(sources, targets, None if weights is None else weights.to_numpy(), kinds if bipartite else ())
    if edges.ids is not None and len(alike := look_alikes(edges.ids)):
        source.note(f"ids that look alike are different nodes: {listed(alike, 4)}")
    shown = [repr(column) if table.named else f"column {column}" for column in (first, second, weight)]
    return replace(edges, columns=f"from {shown[0]} to {shown[1]}" + (f", weights in {shown[2]}" if weight else ""))


def _roles(table: Table) -> tuple[str, str, str | None]:
    """The columns of the sources, the targets and the weights."""
    options = table.source.options
    weight = _weight_column(table)
    first, second = (
        None if name is None else table.column(name, f"--{end}-column")
        for end, name in (("source", options.source_column), ("target", options.target_column))
    )
    if first is None or second is None:
        first, second = _ends(table, weight, first, second)
    if first == second or (options.weight_column is not None and weight in (first, second)):
        table.source.fail("the source, the target and the weight must be in different columns")
    others = [column for column in table.columns if column not in (first, second, UNNAMED_INDEX)]
    if not table.named and others and options.weight_column is None:
        weight = _unnamed_weight(table, others)
    weight = weight if weight in others else None
    if unused := [column for column in others if column != weight]:
        advice = "; pass --weight-column to take weights from one" * (weight is None and options.weight_column is None)
        table.source.note(f"unused columns {listed(unused)}{advice}")
    return first, second, weight


def _weight_column(table: Table) -> str | None:
    given = table.source.options.weight_column
    if given is None:
        return table.find({"weight"}) or table.find(names.WEIGHTS)
    return None if table.source.options.unweighted else table.column(given, "--weight-column")


def _ends(table: Table, weight: str | None, first: str | None, second: str | None) -> tuple[str, str]:
    """By their names or, where only two columns can hold ids, by their order. One of them may be given."""
    columns = [column for column in table.columns if column not in (weight, UNNAMED_INDEX) or column in (first, second)]
    if len(columns) > 2 and table.named:
        columns = [column for column in columns[:100] if column in (first, second) or _may_hold_ids(table, column)]
    pairs = [pair for pair in permutations(columns[:100], 2) if first in (None, pair[0]) and second in (None, pair[1])]
    if table.named:
        for rule in (_are_usual_ends, _are_two_kinds, _are_paired):
            found = [pair for pair in pairs if rule(*pair)]
            # Names such as lat1 and lat2 need not be the ends, so they count only in the first two columns.
            if len(found) == 1 and (rule is not _are_paired or set(found[0]) == set(columns[:2])):
                return found[0]
    if not pairs or (len(columns) > 2 and (table.named or first or second)):
        table.source.fail(f"which of {listed(table.columns, 20)} are an edge's two ends? Pass {NAME_THE_ENDS}")
    return pairs[0]


def _may_hold_ids(table: Table, column: str) -> bool:
    if names.plain(column) in names.TIMES | names.WEIGHTS | {"column1", "unnamed0", "index", "edgeid", "rating"}:
        return False
    values = table.cells[column].head(1000)
    if values.dtype.is_temporal() or values.dtype.is_nested():
        return False
    numbers = values.cast(pl.String).cast(pl.Float64, strict=False).drop_nulls()
    return len(numbers) < values.count() or (numbers == numbers.floor()).all()


def _are_usual_ends(first: str, second: str) -> bool:
    """``source`` and ``target``, or ``:START_ID`` and ``:END_ID``. Bare ``start`` and ``end`` may be times."""
    if {names.plain(first), names.plain(second)} & {"start", "end", "a", "1"}:
        return False
    stems = ["".join(word for word in names.words(name) if word not in ("id", "node")) for name in (first, second)]
    return any(names.stem(stems[0]) in sources and names.stem(stems[1]) in targets for sources, targets in names.ENDS)


def _are_two_kinds(first: str, second: str) -> bool:
    stems = names.stem(first), names.stem(second)
    return stems[0] in names.PEOPLE and stems[1] in names.THINGS


def _are_paired(first: str, second: str) -> bool:
    """Names that differ in one word, as ``from_user`` and ``to_user`` or ``protein1`` and ``protein2``."""
    ours, theirs = set(names.words(first)), set(names.words(second))
    ours, theirs = ours - theirs, theirs - ours
    return bool(ours and theirs) and any(ours <= sources and theirs <= targets for sources, targets in names.ENDS)


def _unnamed_weight(table: Table, others: list[str]) -> str | None:
    """Without a header, a third column holds the weights unless it holds times."""
    values = table.cells[others[0]]
    if any(table.cells[column].has_nulls() for column in others):
        table.source.fail(
            "its rows differ in length. If each lists a node and its neighbours, end the file's name in .adjlist. "
            "If each is one edge, fill in the gaps, or pass --weight-column none to read only the first two columns"
        )
    if len(others) > 1 or not values.str.contains(r"^[-+]?\.?\d").any():
        table.source.fail(
            f"it has {len(table.columns)} columns and no header. Pass --weight-column with the weights' number, or "
            f"'none'; and {NAME_THE_ENDS} unless the ends are the first two. Save a matrix as .mtx or .npy"
        )
    # Unix time since 1980 in seconds or finer, or a date.
    if values.str.contains(r"^(([3-9]\d{8}|[12]\d{9}(\d{3}){0,3})(\.\d*)?$|(19|20)\d\d(-\d\d-|[01]\d[0-3]\d$))").all():
        table.source.note(f"column {others[0]} holds times such as {values[0]}, which are not weights")
        return None
    return others[0]


def _weights(table: Table, column: str | None, default: float | None = None) -> pl.Series | None:
    if column is None:
        return None
    advice = "; pass --weight-column none if these are not weights"
    weights = typed(table, column, "number", advice).cast(pl.Float64)
    weights = weights if default is None else weights.fill_null(default)
    all_of(
        [
            lambda: table.refuse(weights.is_null(), lambda row: f"no weight in column {column!r}{advice}"),
            lambda: table.refuse(weights < 0, lambda row: f"the weight {weights[row]:g} is negative{advice}"),
        ]
    )
    return weights


def _by_name(sources: pl.Series, targets: pl.Series, weights: np.ndarray | None, kinds: tuple[str, ...]) -> Edges:
    if kinds:
        sources, targets = f"{kinds[0]}:" + sources.cast(pl.String), f"{kinds[1]}:" + targets.cast(pl.String)
    ids, ends = factorize([sources, targets])
    return Edges(ends.reshape(2, -1), weights, len(ids), ids, kinds=kinds)


def _from_network(source: Source) -> Edges:
    graph = networks.read_network(source)
    ids = in_order([networks.node_ids(source, graph)])
    if not graph.number_of_edges():
        source.fail("the graph has no edges")
    table = networks.edge_table(source, graph)
    weights = _weights(table, weight := _weight_column(table), default=1)
    ends = np.array([positions(table.cells[column], ids) for column in table.columns[:2]])
    array, columns = None if weights is None else weights.to_numpy(), f"weights in {weight!r}" if weight else ""
    return Edges(ends, array, len(ids), ids, graph.is_directed(), columns=columns)


def _from_array(source: Source) -> Edges:
    array, options = arrays.read_array(source, "edges"), source.options
    kinds = ("source", "target") if options.bipartite else ()
    listing = not sp.issparse(array) and array.ndim == 2 and 2 in array.shape and array.dtype.kind in "iuU"
    if listing and array.shape != (2, 2) and source.format != ".mtx":
        sources, targets = map(pl.Series, array if len(array) == 2 else array.T)
        weights = arrays.stored(source, "edge_weight", "edge_weights")
        if weights is None or options.unweighted:
            return _by_name(sources, targets, None, kinds)
        if weights.shape != (len(sources),) or weights.dtype.kind not in "biuf" or not (weights >= 0).all():
            source.fail("the edge weights must be one number for each edge, and none below 0")
        return _by_name(sources, targets, weights.astype(np.float64), kinds)
    if array.ndim != 2 or array.dtype.kind not in "biuf" or (array.shape[0] != array.shape[1] and not kinds):
        source.fail(
            f"edges must be a square matrix or two rows of ids, not {array.dtype} {array.shape}. "
            "Pass --bipartite if the rows and the columns are two kinds of node"
        )
    if listing and source.format != ".mtx":
        source.fail("a 2 × 2 integer array may be a matrix or two edges. Save a matrix as floats, or edges as a table")
    matrix = sp.coo_array(array, dtype=np.float64)
    if options.unweighted:
        matrix.data = (matrix.data != 0).astype(np.float64)
    if len(faulty := matrix.data[~np.isfinite(matrix.data) | (matrix.data < 0)]):
        source.fail(f"a weight is {faulty[0]}; pass --weight-column none if these are not weights")
    weights, count = matrix.data if (matrix.data != 1).any() else None, matrix.shape[0]
    ends = np.array(matrix.coords, np.int32)
    if not kinds:
        return Edges(ends, weights, count, arrays.stored_ids(source, count), is_matrix=True)
    first = int(source.format == ".mtx") if options.first_id is None else options.first_id
    ids = pl.concat([f"{kind}:" + numbered(size, first) for kind, size in zip(kinds, matrix.shape, strict=True)])
    return Edges(ends + np.array([[0], [count]], np.int32), weights, len(ids), ids, kinds=kinds)


def to_graph(source: Source, ends: np.ndarray, weights: np.ndarray | None, nodes: int, directed: bool) -> Graph:
    values = np.ones(ends.shape[1], np.float32) if weights is None else weights
    matrix = sp.csr_array((values, tuple(ends)), shape=(nodes, nodes))
    if repeats := len(values) - matrix.nnz:
        source.note(f"rows that repeat an edge add to its weight: {repeats:,} of them")
    if zeros := len(values) - np.count_nonzero(values):
        source.note(f"rows of weight 0 are no edges: {zeros:,} of them")
        matrix.eliminate_zeros()
    if not directed:
        reverse, listed_edges = matrix.T.tocsr(), matrix.nnz
        larger = (reverse > matrix).nnz if repeats or weights is not None else 0
        matrix = matrix.maximum(reverse)
        if (unequal := larger - (matrix.nnz - listed_edges)) > 0:
            source.note(
                f"the two directions differ in weight for {unequal:,} of the edges. The larger is taken; see --directed"
            )
    with source.parsing(ValueError):
        return Graph(matrix)
