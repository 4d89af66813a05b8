"""``pprgat train`` on a user's files. torch is loaded only once they have been read."""

import statistics
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

import pprgat
from backends.common.metrics import METRICS
from pprcore._helpers import checks
from pprgat.cli.options import leads, note, tell, under_torchrun
from pprgat.cli.outputs import check_plot, write_table
from pprgat.cli.stores import store_for
from pprgat.columns.labels import stratified
from pprgat.estimators.inputs import supervision
from pprgat.estimators.portfolio import is_single
from pprgat.estimators.saving import saved
from pprgat.reading import GraphData, Options, arrays, read_graph, writing
from pprgat.reading.splits import NONE, TEST, TRAIN

if TYPE_CHECKING:
    from pprgat.estimators.outputs.report import Report


@dataclass(frozen=True)
class OwnFiles:
    """The options of ``train`` that built-in data sets do not take."""

    edges: Path
    out: Path
    features: Path | None = None
    labels: Path | None = None
    split: Path | None = None
    test_fraction: float | None = None
    effort: str | None = None
    metric: str | None = None
    class_weight: str | None = None
    plot: Path | None = None
    ppr: Path | None = None


def train(
    job: OwnFiles, reading: dict[str, Any], settings: dict[str, Any], seeds: range, device: str
) -> tuple[dict[str, Any], str] | None:
    """Train with each seed, save the first model, and return the scores for ``--json`` and as text.

    Of torchrun's processes, the others only fit and share the prediction.
    """
    started, parameters = time.perf_counter(), _parameters(job, settings)
    data = _read(job, reading)
    is_numeric, store = data.task == "regression", store_for(job.ppr, data)
    if is_numeric and job.class_weight:
        raise ValueError("--class-weight is for classes, and the labels are numbers; see --task")
    kind = pprgat.NodeRegressor if is_numeric else pprgat.NodeClassifier
    runs: list[tuple[dict[str, Any], Report | None]] = []
    for seed in seeds:
        is_first, parts = seed == seeds[0], _parts(job, data, seed)
        model = kind(**parameters, random_state=seed, device=device, progress=True, distributed=under_torchrun())
        model.set_params(note=note if is_first else lambda text: None, share_predictions=under_torchrun())
        unsaved = replace(data, split=parts, files={})  # the files are hashed only for the model that is saved
        model.fit(replace(unsaved, files=data.files) if is_first else unsaved, ppr=store)
        table = model.set_params(progress=leads()).predict_table(unsaved, ppr=store) if is_first else None
        if not leads():
            continue
        if table is not None:
            _save(job, model, unsaved, table)
        model.note = lambda text: None
        report = model.report(unsaved, without_graph=is_first, ppr=store) if (parts == TEST).any() else None
        runs.append(({"seed": seed} | _scores(model, data, report), report))
    return _summary(job, runs, time.perf_counter() - started) if runs else None


def _parameters(job: OwnFiles, settings: dict[str, Any]) -> dict[str, Any]:
    """For the estimator."""
    parameters: dict[str, Any] = {"settings": settings or None}
    if job.effort:
        parameters["effort"] = job.effort.lower()
        if not is_single(parameters["effort"], {}) and is_single("standard", settings):
            note("--effort has no effect, since naming a model or a setting trains just that network")
    if job.metric:
        parameters["metric"] = checks.choice("--metric", job.metric.lower().replace("-", "_"), METRICS)
    if job.class_weight:
        weighting = checks.choice("--class-weight", job.class_weight.lower(), ("auto", "balanced", "none"))
        parameters["class_weight"] = None if weighting == "none" else weighting
    return parameters


def _read(job: OwnFiles, reading: dict[str, Any]) -> GraphData:
    """Once it is sure that the outputs can be written."""
    features = job.features or (job.edges if arrays.holds(job.edges, "features") else None)
    labels = job.labels or (job.edges if arrays.holds(job.edges, "labels") else None)
    if labels is None:
        raise ValueError("training needs --labels")
    saved.check_destination(job.out)
    writing.check_destination(job.out / saved.PREDICTIONS, job.edges, features, labels, job.split)
    check_plot(job.plot, [job.edges, features, labels, job.split])

    data = read_graph(job.edges, features, labels, Options(**reading), note=note, mapped=True, split=job.split)
    tell(f"Read {data}")
    if data.task == "regression":
        data = replace(data, labels=supervision.labels_of(data).reshape(len(data.ids), -1))
    if data.task == "regression" and "task" not in reading:
        note("the labels are numbers, so this is a regression; --task classification would take them as classes")
    if data.split is None and "split_index" in reading:
        raise ValueError("--split-index needs --split, or masks in the .npz file of --edges")
    if data.split is not None and job.test_fraction is None:
        listed = data.split[supervision.task_of(data).labelled] != NONE
        if unlabelled := np.count_nonzero(data.split != NONE) - listed.sum():
            note(f"{unlabelled:,} of the split's nodes have no label, and are neither learned nor scored")
        if unlisted := np.count_nonzero(~listed):
            note(f"{unlisted:,} labelled nodes are in no part of the split, and their labels are unused")
    return data


def _parts(job: OwnFiles, data: GraphData, seed: int) -> np.ndarray:
    """Each labelled node's part. Validation nodes are left to the estimator, unless the split names them."""
    task, parts = supervision.task_of(data), np.full(len(data.ids), NONE, np.int8)
    if data.split is not None and job.test_fraction is None:
        parts[task.labelled] = data.split[task.labelled]
        return parts
    strata = np.zeros(len(parts), np.int8) if data.task == "regression" else task.targets
    kept, tested = stratified(strata, task.labelled, 0.15 if job.test_fraction is None else job.test_fraction, seed)
    parts[kept], parts[tested] = TRAIN, TEST
    return parts


def _save(job: OwnFiles, model: Any, data: GraphData, table: pl.DataFrame) -> None:
    parts = pl.Series("split", ["train", "val", "test", None]).gather(np.mod(data.split, 4))  # type: ignore[arg-type]
    table.insert_column(3 if data.classes else table.width, parts)
    model.save(job.out, {saved.PREDICTIONS: lambda path: write_table(table, path, job.out / saved.PREDICTIONS)})
    if job.plot is not None:
        from pprgat import plots

        plots.plot_history(model.history_, job.plot, model.validation_.metric, model.validation_.scored_on)


def _scores(model: Any, data: GraphData, report: "Report | None") -> dict[str, Any]:
    """`metric` names `test_score` and `val_score`, whatever validation has optimised."""
    metric = "r2" if data.task == "regression" else "micro_f1" if model.multi_label_ else "accuracy"
    recalls = [each["recall"]["model"] for each in report.classes.values() if each["nodes"]] if report else []
    return {
        "metric": METRICS[metric].title,
        "test_nodes": report.nodes if report else 0,
        "test_score": report.scores[metric]["model"] if report else None,
        "balanced_accuracy": statistics.fmean(recalls) if recalls and metric == "accuracy" else None,
        "val_score": None if model.validation_.scored_on == "training" else model.validation_.usual_score,
        "epochs": model.history_[-1]["epoch"],
        "recipe": model.recipe_.model_dump(),
        "validation": model.validation_.model_dump(exclude={"usual_score"}),
        "trials": [trial._asdict() for trial in model.trials_],
        "report": report and report.to_json(),
    }


def _summary(
    job: OwnFiles, runs: list[tuple[dict[str, Any], "Report | None"]], seconds: float
) -> tuple[dict[str, Any], str]:
    from pprgat.estimators.outputs.report import shown

    scores, reports = [each for each, _ in runs], [report for _, report in runs if report]
    summary = {"out": str(job.out), **scores[0], "seconds": seconds, "test_std": None, "runs": scores}
    for key in ("test_score", "balanced_accuracy", "val_score"):
        values = [each[key] for each in scores if each[key] is not None]
        summary[key] = statistics.fmean(values) if values else None
    lines = [str(reports[0]) if reports else "No nodes were held out to test on", ""]
    if len(reports) > 1:
        summary["test_std"] = float(np.std([each["test_score"] for each in scores], ddof=1))
        for metric in reports[0].scores:
            values = [report.scores[metric]["model"] for report in reports if metric in report.scores]
            if len(values) > 1:
                mean, spread = shown(metric, float(np.mean(values))), shown(metric, float(np.std(values, ddof=1)))
                lines.append(f"Test {METRICS[metric].title} over {len(values)} runs: {mean} ± {spread}")
    which = "The first run's model" if len(runs) > 1 else "The model"
    return summary, "\n".join([*lines, f"{which} and {saved.PREDICTIONS} are in {job.out} ({seconds:.1f} s)"])
