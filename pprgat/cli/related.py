"""``pprgat related``"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

from pprgat.cli.options import EDGE_OPTIONS, note, reads, tell
from pprgat.cli.ppr import EdgeFile, Personalization, Sources, open_graph

if TYPE_CHECKING:
    import numpy as np

    from pprcore import Graph
    from pprcore.ppr.held_out import HeldOut


@reads(EDGE_OPTIONS)
def related(
    edges: EdgeFile,
    out: Annotated[
        Path | None, Option(help="Source, target, score as .csv, .tsv, .parquet or .xlsx; or a SciPy .npz.")
    ] = None,
    k: Annotated[int, Option(min=1, help="Targets per source.")] = 10,
    sources: Sources = None,
    personalization: Personalization = None,
    among: Annotated[
        list[str] | None, Option(help="The candidates, given like --sources. By default all, or the other kind.")
    ] = None,
    alpha: Annotated[float | None, Option(help="The teleport probability; by default, 0.85.")] = None,
    discount: Annotated[
        float | None, Option(min=0, max=1, help="More favours rarer nodes over popular ones; by default, 0.1.")
    ] = None,
    evaluate: Annotated[bool, Option("--evaluate", help="Hide a fifth of the links, and try to find them.")] = False,
    tune: Annotated[bool, Option("--tune", help="Choose --alpha and --discount on hidden links.")] = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Write, for each node, the best nodes that it is not yet linked to."""
    import numpy as np
    import scipy.sparse as sp

    from pprcore.ppr import unlinked
    from pprcore.ppr.held_out import HeldOut
    from pprgat.cli import starts
    from pprgat.reading import writing
    from pprgat.reading.ids import numbered

    if not (out or evaluate or tune):
        raise ValueError("Pass --out, --evaluate or --tune")
    if tune and (alpha is not None or discount is not None):
        raise ValueError("--tune chooses --alpha and --discount: leave them out")
    if sources and personalization:
        raise ValueError("--personalization takes the place of --sources: pass only one of them")
    if out:
        inputs = map(Path, filter(starts.is_file, [*(sources or ()), *(among or ())]))
        writing.check_destination(out, edges, personalization, *inputs, endings=(*writing.TABLES, ".npz"))
    graph, ids = open_graph(edges, reading)
    ids, encoding = numbered(graph.num_nodes) if ids is None else ids, reading.get("encoding")
    everyone, is_second = np.arange(graph.num_nodes), _second_kind(edges, graph, reading)
    rows = starts.read_nodes("--sources", sources, ids, edges, encoding) if sources else everyone
    seeds = starts.read_seed_sets(personalization, ids, edges, encoding) if personalization else None

    # Each group is some places among `rows`, and their candidates.
    groups = [(np.arange(len(rows)), starts.read_nodes("--among", among, ids, edges, encoding) if among else everyone)]
    if is_second is not None and not among:
        groups = [(np.flatnonzero(~kind[rows]), np.flatnonzero(kind)) for kind in (is_second, ~is_second)]
        groups = [group for group in groups if len(group[0])]

    settings = unlinked.ALPHA if alpha is None else alpha, unlinked.DISCOUNT if discount is None else discount
    if evaluate or tune:
        task = rows[groups[0][0]], groups[0][1], k
        test = HeldOut(graph, *task)
        if tune:  # on other links than those that the report is about
            settings = HeldOut(test.graph, *task).best_settings()
            tell("Chose --alpha {:g} --discount {:g}".format(*settings))
        _report(test, settings, 2 if is_second is None else 3)
    if not out:
        return

    options: dict[str, Any] = {"k": k, "alpha": settings[0], "discount": settings[1], "progress": len(rows) > 50_000}
    if seeds is not None:
        matrix = unlinked.related(graph, among=groups[0][1], personalization=seeds.weights, **options)
        rows = np.arange(len(seeds.names))
    else:
        parts = [unlinked.related(graph, rows[places], among=wanted, **options) for places, wanted in groups]
        matrix = sp.vstack(parts, format="csr")[np.concatenate([places for places, _ in groups]).argsort()]
    writing.write_ppr(matrix, rows, ids, out, note, None if seeds is None else seeds.names)
    tell(f"Wrote {matrix.nnz:,} related nodes of {len(rows):,} {'queries' if seeds else 'sources'} to {out}")


def _second_kind(edges: Path, graph: "Graph", reading: dict[str, Any]) -> "np.ndarray | None":
    """Which nodes are the edge list's targets, if no node is both a source and a target, and each are several."""
    from pprgat.reading import Options, read_graph

    if edges.is_dir() or reading.get("bipartite") is False:
        return None
    listed = read_graph(edges, options=replace(Options(**reading), directed=True), note=lambda message: None).graph
    is_first, is_second = listed.out_weights > 0, listed.in_counts > 0
    if (is_first & is_second).any() or (min(is_first.sum(), is_second.sum()) < 2 and not reading.get("bipartite")):
        return None
    if graph.num_edges == listed.num_edges:
        raise ValueError(f"No target in {edges} has an edge of its own, so every walk ends there. Pass --undirected")
    tell("The edges link two kinds of node, so each gets nodes of the other kind. --no-bipartite allows all")
    return is_second


def _report(test: "HeldOut", settings: tuple[float, float], steps: int) -> None:
    tell(f"Looking for {test.hidden.nnz:,} hidden links of {len(test.sources):,} sources")
    echo(f"{'':18}{f'Recall@{test.k}':>11}{f'NDCG@{test.k}':>11}")
    for name, quality in (
        ("PPR", test.of_ppr(*settings)),
        ("Common neighbours", test.of_common_neighbors(steps)),
        ("Popularity", test.of_popularity()),
    ):
        echo(f"{name:18}{quality.recall:11.3f}{quality.ndcg:11.3f}")
