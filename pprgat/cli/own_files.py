"""What train, predict and explain do with a user's files. torch is loaded only once the files have been read."""

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from backends.common.tasks import Task
from pprcore import store
from pprcore._helpers import checks
from pprcore.store.renumbering import RenumberedStore, match_nodes
from pprgat import writing
from pprgat.cli.options import leads, note, tell, under_torchrun
from pprgat.columns import labels as labelling
from pprgat.estimators import saved
from pprgat.names import MODELS
from pprgat.reading import GraphData, Options, Schema, arrays, read_graph
from pprgat.reading.ids import positions
from pprgat.reading.splits import TEST, TRAIN
from pprgat.reading.splits import VAL as VALIDATION
from pprgat.training import recipe

if TYPE_CHECKING:
    from pprgat.estimators.classifier import NodeClassifier

PREDICTIONS = "predictions.csv"


@dataclass(frozen=True)
class Job:
    edges: Path
    out: Path
    features: Path | None = None
    labels: Path | None = None
    split: Path | None = None
    test_fraction: float | None = None
    class_weight: str = "auto"
    plot: Path | None = None
    ppr: Path | None = None


def settings_of(model: str, recipe_file: Path | None) -> dict[str, Any]:
    return MODELS[checks.choice("the model", model, MODELS)] | recipe.read_file(recipe_file)


def train(job: Job, reading: dict[str, Any], settings: dict[str, Any], seed: int, device: str) -> dict[str, Any] | None:
    """Fit, save the model with its predictions, and return the scores. Of torchrun's processes, the others only fit."""
    started, options = time.perf_counter(), Options(**reading)
    features, labels = job.features or _bundled(job.edges, "features"), job.labels or _bundled(job.edges, "labels")
    if labels is None:
        raise ValueError("training needs --labels")
    weighting = checks.choice("--class-weight", job.class_weight.lower(), ("auto", "balanced", "none"))
    saved.check_destination(job.out)
    writing.check_destination(job.out / PREDICTIONS, job.edges, features, labels, job.split)
    if (job.out / PREDICTIONS).exists() and not (job.out / saved.MANIFEST).exists():
        raise FileExistsError(f"{job.out / PREDICTIONS} belongs to no model, and would be replaced")
    if job.plot is not None:
        from pprgat import plots

        plots.check_destination(job.plot)

    data = read_graph(job.edges, features, labels, options, note=note, mapped=True, split=job.split)
    tell(f"Read {data}")
    if data.split is None and "split_index" in reading:
        raise ValueError("--split-index needs --split, or masks in the .npz file of --edges")
    ppr = store_for(job.ppr, data)
    assert data.labels is not None
    codes, classes = data.labels, np.array(data.classes)
    try:
        labelling.check_learnable(codes, classes)
    except ValueError as error:
        raise ValueError(f"{labels}: {error}") from None
    parts = _parts(job, data, seed)
    shown = codes.copy()
    shown[(parts != TRAIN) & (parts != VALIDATION)] = -1

    from pprgat.estimators.classifier import NodeClassifier

    classifier = NodeClassifier(
        class_weight=None if weighting == "none" else weighting,
        fill_missing=True,
        settings=settings,
        random_state=seed,
        device=device,
        progress=True,
        distributed=under_torchrun(),
    )
    validation = parts == VALIDATION if (parts == VALIDATION).any() else None
    classifier.fit(data.graph, data.features, shown, validation=validation, ids=needed_ids(data), ppr=ppr)
    if not leads():
        return None
    learned = classifier.classes_  # a given split may leave a class to the test nodes alone
    classifier.classes_ = classes[learned]
    classifier.metadata_ |= {
        "files": [None if path is None else _relative(path, job.out) for path in (job.edges, features)],
        "options": asdict(data.options),
        "schema": data.schema and data.schema.to_json(),
    }
    probabilities = classifier.predict_proba(data.graph, data.features, ids=needed_ids(data), ppr=ppr)
    classifier.save(job.out)
    write_predictions(classifier, data, probabilities, job.out / PREDICTIONS, parts=parts)
    if job.plot is not None:
        plots.plot_history(classifier.history_, job.plot)

    all_classes = np.zeros((np.count_nonzero(parts == TEST), len(classes)))
    all_classes[:, learned] = probabilities[parts == TEST]
    return {
        "out": str(job.out),
        **_test_scores(all_classes, codes[parts == TEST]),
        "val_score": max(check["val_score"] for check in classifier.history_),
        "epochs": classifier.history_[-1]["epoch"],
        "seconds": time.perf_counter() - started,
        "recipe": classifier.recipe_.model_dump(),
    }


def as_text(report: dict[str, Any]) -> str:
    tested = "No nodes were held out to test on"
    if report["test_nodes"]:
        tested = f"Test {report['metric']} {report['test_score']:.1%} on {report['test_nodes']:,} held-out nodes"
    if report["balanced_accuracy"] is not None:
        tested += f", {report['balanced_accuracy']:.1%} averaged over classes"
    return (
        f"{tested} ({report['epochs']} epochs, {report['seconds']:.1f} s)\n"
        f"The model and {PREDICTIONS} are in {report['out']}"
    )


def reopen(
    folder: Path, edges: Path | None, features: Path | None, reading: dict[str, Any], device: str
) -> tuple["NodeClassifier", GraphData, list[Path]]:
    """A saved model, and a graph read as it was in training: from these files, or from the same ones."""
    manifest = saved.read(folder)[0]
    try:
        trained = Options(**manifest.metadata.get("options", {}))
        schema = Schema.from_json(manifest.metadata["schema"]) if manifest.metadata.get("schema") else None
        recorded = [name and (folder / name).resolve() for name in manifest.metadata.get("files", [None, None])]
    except TypeError as error:
        raise ValueError(f"{folder / saved.MANIFEST} is damaged: {error}") from None
    if edges is None:
        edges, features = recorded[0], features or recorded[1]
        if edges is None or not all(path.is_file() for path in (edges, features) if path):
            raise FileNotFoundError(f"the files that {folder} was trained on are not at hand: pass --edges, --features")
    else:  # whether a file has a header is a fact of that file
        trained = replace(trained, header=None)
    if trained.first_id is None and edges == recorded[0]:
        trained = replace(trained, first_id=manifest.metadata.get("first_id"))
    if manifest.features is not None:
        features, schema = features or _bundled(edges, "features"), schema or Schema.numbered(manifest.features)
    if (features is None) != (manifest.features is None):
        needed = "with features: pass" if features is None else "without features: leave out"
        raise ValueError(f"{folder} was trained {needed} --features")
    options = replace(trained, **reading)
    data = read_graph(edges, features, options=options, schema=schema, note=note, mapped=True)
    tell(f"Read {data}")

    from pprgat.estimators.classifier import NodeClassifier

    classifier = NodeClassifier.load(folder, device)
    classifier.fill_missing = True
    classifier.allow_unweighted = options.unweighted
    return classifier, data, [path for path in (edges, features) if path]


def store_for(folder: Path | None, data: GraphData) -> Path | RenumberedStore | None:
    """Other files may add nodes to an edge file's, or change their order: the store's names then tell its nodes."""
    if folder is None:
        return None
    header = store.read_header(folder)
    try:
        match_nodes(folder, header, data.graph)
    except ValueError as error:
        names = store.read_ids(folder)
        if names is not None and ((nodes := positions(pl.Series(names, dtype=pl.String), data.ids)) >= 0).all():
            with suppress(ValueError):
                match_nodes(folder, header, data.graph, nodes)
                return RenumberedStore(folder, nodes)
        raise ValueError(f"{error}. Give pprgat ppr the same edges, --directed and --weight-column") from None
    return folder


def needed_ids(data: GraphData) -> pl.Series | None:
    """Only a model without features looks its nodes up by id, and a list of millions of ids is slow to make."""
    return data.ids


def write_predictions(
    classifier: "NodeClassifier",
    data: GraphData,
    probabilities: np.ndarray,
    path: Path,
    every_class: bool = False,
    parts: np.ndarray | None = None,
) -> None:
    labels, confidences = classifier.decide(probabilities)
    names = ["|".join(map(str, label)) for label in labels] if classifier.multi_label_ else list(map(str, labels))
    table = pl.DataFrame({"id": data.ids, "label": pl.Series(names, dtype=pl.String), "confidence": confidences})
    if parts is not None:
        table = table.with_columns(split=pl.Series(["train", "val", "test", None]).gather(parts % 4))
    if every_class:
        table = table.hstack(pl.DataFrame(probabilities, [f"p_{name}" for name in classifier.classes_], orient="row"))
    texts = pl.concat([data.ids, pl.Series(classifier.classes_.astype(str))])
    writing.write_table(table, path, writing.needs_quotes(texts), note)


def _bundled(edges: Path, part: str) -> Path | None:
    return edges if arrays.holds(edges, part) else None


def _relative(path: Path, folder: Path) -> str:
    """So that a model moves together with its files, and a shared one does not name the user's home."""
    return os.path.relpath(path.resolve(), folder.resolve())


def _parts(job: Job, data: GraphData, seed: int) -> np.ndarray:
    """Each node's part, or -1. Validation nodes are left to the classifier unless the split names them."""
    assert data.labels is not None
    labelled = labelling.labelled(data.labels)
    parts = np.full(len(data.ids), -1)
    if data.split is None or job.test_fraction is not None:
        fraction = 0.15 if job.test_fraction is None else job.test_fraction
        train, test = labelling.stratified(data.labels, labelled, fraction, seed)
        parts[train], parts[test] = TRAIN, TEST
        return parts
    listed, path = data.split, data.files["split"]
    parts[labelled] = listed[labelled]
    if unlabelled := np.count_nonzero(listed != parts):
        note(f"{path}: {unlabelled:,} of its nodes have no label, and are neither learned nor scored")
    if unlisted := np.count_nonzero(parts[labelled] < 0):
        note(f"{path}: {unlisted:,} labelled nodes are in no part, and their labels are unused")
    if not (parts == TRAIN).any():
        raise ValueError(f"{path} puts no labelled node in train")
    return parts


def _test_scores(probabilities: np.ndarray, codes: np.ndarray) -> dict[str, Any]:
    task = Task.of(codes, probabilities.shape[1], "accuracy" if codes.ndim == 1 else "micro_f1")
    score, balanced = len(codes) and task.score(probabilities - 0.5, np.arange(len(codes))), None
    if len(codes) and codes.ndim == 1:
        right = probabilities.argmax(axis=1) == codes
        balanced = float(np.average(right, weights=1 / np.bincount(codes)[codes]))
    return {
        "metric": "accuracy" if codes.ndim == 1 else "micro-F1",
        "test_nodes": len(codes),
        "test_score": score if len(codes) else None,
        "balanced_accuracy": balanced,
    }
