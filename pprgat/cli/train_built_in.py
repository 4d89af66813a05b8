"""``pprgat train`` on a built-in data set."""

import statistics
from pathlib import Path
from typing import Any

from backends.common.schedule import Check
from pprcore._helpers.progress import progress_bar
from pprgat import datasets
from pprgat.cli.options import leads, tell, under_torchrun
from pprgat.datasets import Dataset
from pprgat.research.experiment import Experiment, Run
from pprgat.training.recipe import Recipe, load


def train(
    name: str, model: str, backend: str, recipe_file: Path | None, settings: dict[str, Any], seeds: range, device: str
) -> tuple[dict[str, Any], str]:
    """The scores for ``--json``, and as text."""
    data = datasets.load(name)
    recipe = load(data.name, model, recipe_file, settings)
    tell(
        f"{data.name}: {data.graph.num_nodes:,} nodes, {data.graph.num_edges // 2:,} edges, "
        f"{data.features.shape[1]:,} features, {data.classes} classes"
    )
    summary = _summarize(data, model, recipe, _run_all(data, recipe, backend, seeds, device))
    return summary, _as_text(summary)


def _run_all(data: Dataset, recipe: Recipe, backend: str, seeds: range, device: str) -> list[Run]:
    experiment, runs = Experiment(data, recipe, backend, device, distributed=under_torchrun()), []
    for seed in seeds:
        with progress_bar(f"seed {seed}", recipe.epochs, shown=leads()) as advance:

            def report(check: Check) -> None:
                advance(recipe.validate_every, f"epoch {check.epoch}, validation {data.metric} {check.val_score:.1%}")

            runs.append(experiment.run(seed, report))
    return runs


def _summarize(data: Dataset, model: str, recipe: Recipe, runs: list[Run]) -> dict[str, Any]:
    means = {
        name: statistics.fmean(getattr(run, name) for run in runs) for name in ("val_score", "test_score", "seconds")
    }
    return {
        "dataset": data.name,
        "model": model,
        "metric": data.metric,
        **means,
        "test_std": statistics.stdev(run.test_score for run in runs) if len(runs) > 1 else None,
        "caveat": data.caveat,
        "runs": [run._asdict() for run in runs],
        "recipe": recipe.model_dump(),
    }


def _as_text(summary: dict[str, Any]) -> str:
    spread = (
        "" if summary["test_std"] is None else f" ± {100 * summary['test_std']:.1f} over {len(summary['runs'])} runs"
    )
    return (
        f"{summary['model']} on {summary['dataset']}: test {summary['metric']} {summary['test_score']:.1%}{spread} "
        f"(validation {summary['val_score']:.1%}, {summary['seconds']:.1f} s a run)\n{summary['caveat']}"
    ).rstrip()
