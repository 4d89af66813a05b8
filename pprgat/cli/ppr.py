"""``pprgat ppr``"""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pprgat.cli.options import EDGE_OPTIONS, note, reads, tell

if TYPE_CHECKING:
    from pprcore import Graph
    from pprcore.ppr import Eps

EdgeFile = Annotated[
    Path, Argument(exists=True, help="An edge list, a matrix, a graph file, or a folder written by Graph.save.")
]
Sources = Annotated[
    list[str] | None, Option(help="An id, ids joined by commas, or a file with one on each line; repeatable.")
]
Personalization = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="Seed sets in place of sources: a table of query, node and weight."),
]


@reads(EDGE_OPTIONS)
def ppr(
    edges: EdgeFile,
    destination: Annotated[
        str,  # a Path would lose the closing slash
        Option(
            "--out",
            metavar="PATH",
            help="Source, target, score as .csv, .tsv, .parquet or .xlsx; a SciPy .npz; or FOLDER/ for a store on "
            "disk, which is resumed if the command is repeated.",
        ),
    ],
    alpha: Annotated[float, Option(help="The teleport probability.")] = 0.25,
    eps: Annotated[
        str, Option(metavar="auto|NUMBER", help="The tolerance. 'auto' spends on each source what its top k need.")
    ] = "auto",
    k: Annotated[int, Option(min=1, help="Targets per source.")] = 32,
    sources: Sources = None,
    personalization: Personalization = None,
    normalization: Annotated[
        str, Option(help="'row' for probabilities, as train --ppr takes; 'sym'; or 'col'.")
    ] = "row",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Compute on a Dask cluster, given its scheduler's address.")
    ] = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Write each node's top-k personalized PageRank."""
    from pprcore._helpers import checks
    from pprcore._helpers.threads import worker_count
    from pprcore.ppr import topk
    from pprcore.ppr.push import NORMALIZATIONS, Push
    from pprcore.ppr.seeds import checked_starts
    from pprcore.store.format import IDS, QUERIES
    from pprgat.cli import starts
    from pprgat.reading import writing
    from pprgat.reading.ids import numbered

    checks.choice("--normalization", normalization, NORMALIZATIONS)
    if sources and personalization:
        raise ValueError("--personalization takes the place of --sources: pass only one of them")
    out, tolerance, encoding = Path(destination), parse_eps(eps), reading.get("encoding")
    as_store = _is_store(destination, edges, personalization, *map(Path, filter(starts.is_file, sources or ())))
    with _connected(scheduler) as client:
        graph, ids = open_graph(edges, reading)
        kept = {IDS: ids.to_list()} if as_store and ids is not None else {}
        if ids is None and (sources or personalization or not as_store):
            ids = numbered(graph.num_nodes)
        chosen = starts.read_nodes("--sources", sources, ids, edges, encoding) if sources else None
        queries, weights = (
            starts.read_seed_sets(personalization, ids, edges, encoding) if personalization else (None, None)
        )
        if queries is not None:
            kept[QUERIES] = queries.to_list()
        rows, seeds = checked_starts(chosen, weights, graph.num_nodes)
        push, progress = Push.checked(graph, alpha, tolerance, k, normalization, seeds), len(rows) > 50_000
        matrix = topk.compute(push, rows, worker_count(None), progress, out if as_store else None, client, kept)
    scores = f"{matrix.nnz:,} scores of {len(rows):,} {'queries' if personalization else 'sources'}"
    if not as_store:
        writing.write_ppr(matrix, rows, ids, out, note, queries)
    tell(f"{out} holds {scores}" if as_store else f"Wrote {scores} to {out}")


def parse_eps(text: str) -> "Eps":
    try:
        return "auto" if text == "auto" else float(text)
    except ValueError:
        raise ValueError(f"--eps must be 'auto' or a number, not {text!r}") from None


def _is_store(destination: str, *inputs: Path | None) -> bool:
    """Whether the output is a store rather than a file. One that cannot be written is refused before the work."""
    from pprcore.store.writer import check_folder
    from pprgat.reading import writing

    out, endings = Path(destination), (*writing.TABLES, ".npz")
    if destination.lower().endswith(endings):
        writing.check_destination(out, *inputs, endings=endings)
        return False
    if out.suffix and not (destination.endswith("/") or out.is_dir()):
        raise ValueError(f"{out}: the name must end in one of {', '.join(endings)}, or in / for a store")
    if (header := check_folder(out)) is not None:
        tell(f"Found {header.rows:,} of {header.num_sources:,} rows in {out}")
    return True


def _connected(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    from pprcore.ppr.cluster import Client

    if not scheduler.strip():
        raise ValueError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
    client = Client(scheduler, set_as_default=False)
    threads = client.nthreads().values()
    tell(f"Connected. Workers: {len(threads):,}; threads: {sum(threads):,}{'' if threads else '; waiting for one'}")
    return client


def open_graph(edges: Path, options: dict[str, Any]) -> tuple["Graph", Any]:
    """The graph and its nodes' names, which a saved graph does not have."""
    from pprcore import Graph
    from pprgat.reading import Options, read_graph

    if not edges.is_dir():
        data = read_graph(edges, options=Options(**options), note=note)
        tell(f"Read {str(data).replace(', no features', '')}")
        return data.graph, data.ids
    if options:
        raise ValueError(f"{edges} is a saved graph, so --{min(options).replace('_', '-')} does not apply")
    graph = Graph.open(edges)
    tell(f"Opened {graph.num_nodes:,} nodes, {graph.num_edges:,} directed edges")
    return graph, None
