"""``pprgat predict`` and ``pprgat explain``"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from pprgat.cli.options import EDGE_OPTIONS, NODE_OPTIONS, Device, Edges, Features, Store, reads, tell

Model = Annotated[Path, Argument(metavar="DIR", exists=True, file_okay=False, help="The folder that train wrote.")]


@reads(EDGE_OPTIONS, NODE_OPTIONS)
def predict(
    model: Model,
    out: Annotated[Path, Option(help="A .csv, .tsv, .parquet or .xlsx table of id, label, confidence.")],
    edges: Edges = None,
    features: Features = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    ppr: Store = None,
    device: Device = "auto",
    *,
    reading: dict[str, Any],
) -> None:
    """Label every node of a graph, new or not. Without --edges, that of the training files."""
    from pprgat import writing
    from pprgat.cli import own_files

    writing.check_destination(out)
    classifier, data, files = own_files.reopen(model, edges, features, reading, device)
    writing.check_destination(out, *files)
    classifier.progress = True
    store = own_files.store_for(ppr, data)
    scores = classifier.predict_proba(data.graph, data.features, ids=own_files.needed_ids(data), ppr=store)
    own_files.write_predictions(classifier, data, scores, out, probabilities)
    tell(f"Wrote {len(data.ids):,} predictions to {out}")


@reads(EDGE_OPTIONS, NODE_OPTIONS)
def explain(
    model: Model,
    nodes: Annotated[list[str], Argument(metavar="NODE...", help="Ids, as in the files.")],
    edges: Edges = None,
    features: Features = None,
    top: Annotated[int, Option(min=1, help="How many nodes to list for each.")] = 10,
    plot: Annotated[Path | None, Option(help="Draw them in a .png, .svg or .pdf file.")] = None,
    ppr: Store = None,
    device: Device = "auto",
    *,
    reading: dict[str, Any],
) -> None:
    """List the nodes that a prediction rests on. Without --edges, in the graph of the training files."""
    import polars as pl

    from pprgat.cli import own_files
    from pprgat.reading.ids import find

    if plot is not None:
        from pprgat import plots

        plots.check_destination(plot, len(nodes))
    classifier, data, files = own_files.reopen(model, edges, features, reading, device)
    find(pl.Series(nodes), data.ids, files[0])
    explanations = classifier.explain(
        data.graph, data.features, nodes, ids=data.ids, ppr=own_files.store_for(ppr, data)
    )
    echo("\n\n".join(explanation.describe(top) for explanation in explanations))
    if plot is not None:
        plots.plot_explanations(explanations, plot, top)
        tell(f"Wrote {plot}")
