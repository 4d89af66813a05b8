"""``pprgat reproduce``, ``pprgat depth`` and ``pprgat search``"""

from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from pprgat.names import BENCHMARKS, DATASETS, MODELS

Folder = Annotated[Path, Option(file_okay=False, help="Where finished runs are kept; a repeated command resumes.")]
Jobs = Annotated[int | None, Option(min=1, help="Runs at a time, on one thread each. Default: one per core.")]
Device = Annotated[str, Option(help="Each job opens it for itself, so lower --jobs on a GPU.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="The first run's seed.")]


def reproduce(
    datasets: Annotated[
        list[str] | None,
        Option("--dataset", "--datasets", help=f"Repeat, or use commas. Default: {', '.join(BENCHMARKS)}."),
    ] = None,
    models: Annotated[list[str] | None, Option("--model", "--models", help="Likewise. Default: all.")] = None,
    runs: Annotated[int | None, Option(min=1, help="Runs per cell. Default: 10, and 3 on PPI.")] = None,
    seed: Seed = 0,
    out: Folder = Path("results"),
    jobs: Jobs = None,
    device: Device = "cpu",
) -> None:
    """Train and test every model on every benchmark, then print and save the table and its plot."""
    from pprcore._helpers.extras import require
    from pprcore._helpers.threads import worker_count
    from pprgat.research import results
    from pprgat.research.reproduce import Cell, run_cells
    from pprgat.training import recipe

    require("torch", extra="torch")
    cells = [
        Cell(name, model, recipe.load(name, model), range(seed, seed + (runs or (3 if name == "ppi" else 10))))
        for name in _names("--dataset", datasets, DATASETS) or BENCHMARKS
        for model in _names("--model", models, MODELS) or MODELS
    ]
    finished = run_cells(cells, out / "runs", worker_count(jobs), device)
    _publish(results.table(finished), out / "results.md")
    if find_spec("matplotlib"):
        results.plot(finished, out / "results.png")
    else:
        echo('No plot was drawn: it needs the `plot` extra (pip install ".[plot]").', err=True)


def depth(
    dataset: Annotated[str, Argument(help="demo, cora, citeseer or pubmed.")] = "cora",
    layers: Annotated[int, Option(min=1, max=64, help="The greatest depth.")] = 8,
    runs: Annotated[int, Option(min=1, help="Runs per cell.")] = 3,
    seed: Seed = 0,
    out: Folder = Path("results"),
    jobs: Jobs = None,
    device: Device = "cpu",
) -> None:
    """Compare GAT and PPRGAT at each depth."""
    from pprcore._helpers import checks
    from pprcore._helpers.extras import require
    from pprcore._helpers.threads import worker_count
    from pprgat.research import depth
    from pprgat.research.reproduce import run_cells

    require("torch", extra="torch")
    dataset = checks.choice("the data set", dataset.lower(), [name for name in DATASETS if name != "ppi"])
    cells = depth.cells(dataset, range(1, layers + 1), range(seed, seed + runs))
    _publish(depth.table(run_cells(cells, out / "runs", worker_count(jobs), device)), out / f"depth-{dataset}.md")


def search(
    dataset: Annotated[str, Argument(help=f"One of {', '.join(DATASETS)}.")],
    model: Annotated[str, Option(help=f"One of {', '.join(MODELS)}.")] = "pprgat",
    trials: Annotated[int, Option(min=1, help="Trials in all, those of earlier calls included.")] = 20,
    out: Folder = Path("results"),
) -> None:
    """Search for a recipe on the validation nodes, and print it as TOML for `train --recipe`."""
    from pprgat import datasets
    from pprgat.research.search import search

    data, model = datasets.load(dataset), model.lower()
    folder = out / "search"
    _publish(search(data, model, trials, folder, progress=True), folder / f"{data.name}-{model}.toml")


def _names(option: str, given: list[str] | None, choices: Collection[str]) -> list[str]:
    from pprcore._helpers import checks

    names = ",".join(given or ()).lower().replace(",", " ").split()
    return [checks.choice(option, name, choices) for name in dict.fromkeys(names)]


def _publish(text: str, path: Path) -> None:
    from pprcore._helpers.files import atomic_path

    echo(text, nl=False)
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8")
    echo(f"Saved as {path}", err=True)
