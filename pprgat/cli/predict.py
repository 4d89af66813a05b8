"""``pprgat predict``, ``pprgat embed`` and ``pprgat explain``"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, echo

from pprgat.cli.options import EDGE_OPTIONS, NODE_OPTIONS, Device, Features, Store, file_option, leads, reads, tell

if TYPE_CHECKING:
    import polars as pl

    from pprgat.cli.reopening import Reopened
    from pprgat.reading import GraphData

Model = Annotated[Path, Argument(metavar="DIR", exists=True, file_okay=False, help="The folder that train wrote.")]
Table = Annotated[Path, Option(help="A .csv, .tsv, .parquet or .xlsx table, with a row for each node.")]
Edges = Annotated[Path | None, file_option("Another whole graph. It replaces the training edges.")]
Added = Annotated[list[Path] | None, file_option("Edges to add to the graph; repeatable.")]
Nodes = Annotated[
    list[str] | None, Option(help="Only these: an id, ids joined by commas, or a file with one on each line.")
]


@reads(EDGE_OPTIONS, NODE_OPTIONS)
def predict(
    model: Model,
    out: Table,
    edges: Edges = None,
    add_edges: Added = None,
    features: Features = None,
    nodes: Nodes = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    ppr: Store = None,
    device: Device = "auto",
    *,
    reading: dict[str, Any],
) -> None:
    """Predict the nodes of the training files or, with --edges, of another graph."""
    from pprgat.cli.outputs import write_table
    from pprgat.cli.reopening import Reopened
    from pprgat.cli.stores import store_for

    if nodes and not leads():
        return
    opened = Reopened.of(model, edges, features, add_edges or [], device)
    if probabilities and not hasattr(opened.model, "classes_"):
        raise ValueError(f"{model} predicts numbers, which have an interval and no --probabilities")
    data, wanted = _read(opened, out, nodes or [], reading)
    columns = {"probabilities": True} if probabilities else {}
    table = opened.model.predict_table(data, nodes=wanted, ppr=store_for(ppr, data), **columns)
    if leads():
        write_table(table, out)
    tell(f"Wrote {len(table):,} predictions to {out}")


@reads(EDGE_OPTIONS, NODE_OPTIONS)
def embed(
    model: Model,
    out: Table,
    edges: Edges = None,
    add_edges: Added = None,
    features: Features = None,
    nodes: Nodes = None,
    ppr: Store = None,
    device: Device = "auto",
    *,
    reading: dict[str, Any],
) -> None:
    """Write the vector that a model makes of each node, under the node's id."""
    import polars as pl

    from pprgat.cli.outputs import write_table
    from pprgat.cli.reopening import Reopened
    from pprgat.cli.stores import store_for

    if nodes and not leads():
        return
    opened = Reopened.of(model, edges, features, add_edges or [], device)
    data, wanted = _read(opened, out, nodes or [], reading)
    vectors = opened.model.embed(data, nodes=wanted, ppr=store_for(ppr, data))
    if not leads():
        return
    table = pl.DataFrame(vectors, [f"e{column}" for column in range(vectors.shape[1])], orient="row")
    write_table(table.insert_column(0, (data.ids if wanted is None else wanted).alias("id")), out)
    tell(f"Wrote {len(vectors):,} vectors of {vectors.shape[1]:,} numbers to {out}")


@reads(EDGE_OPTIONS, NODE_OPTIONS)
def explain(
    model: Model,
    nodes: Annotated[list[str], Argument(metavar="NODE...", help="Ids, as in the files.")],
    edges: Edges = None,
    add_edges: Added = None,
    features: Features = None,
    top: Annotated[int, Option(min=1, help="How many nodes and features to list for each.")] = 10,
    target: Annotated[str | None, Option(help="Of several numeric targets, which; by default, the first.")] = None,
    plot: Annotated[Path | None, Option(help="Draw them in a .png, .svg or .pdf file.")] = None,
    ppr: Store = None,
    device: Device = "auto",
    *,
    reading: dict[str, Any],
) -> None:
    """List the nodes and the features that a prediction rests on."""
    from pprgat.cli.outputs import check_plot
    from pprgat.cli.reopening import Reopened
    from pprgat.cli.stores import store_for

    if not leads():
        return
    opened = Reopened.of(model, edges, features, add_edges or [], device)
    check_plot(plot, opened.inputs, len(nodes))
    data = opened.read(reading)
    explanations = opened.model.explain(data, node=nodes, target=target, ppr=store_for(ppr, data))
    echo("\n\n".join(explanation.describe(top) for explanation in explanations))
    if plot is not None:
        from pprgat import plots

        plots.plot_explanations(explanations, plot, top)
        tell(f"Wrote {plot}")


def _read(
    opened: "Reopened", out: Path, nodes: list[str], reading: dict[str, Any]
) -> tuple["GraphData", "pl.Series | None"]:
    """The graph and the ids of ``--nodes``, once it is sure that `out` can be written."""
    from pprgat.cli.starts import is_file, read_nodes
    from pprgat.reading import writing

    writing.check_destination(out, *opened.inputs, *(Path(name) for name in nodes if is_file(name)))
    data = opened.read(reading)
    if not nodes:
        return data, None
    return data, data.ids.gather(read_nodes("--nodes", nodes, data.ids, opened.edges, data.options.encoding))
