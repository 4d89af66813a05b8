"""A model's folder holds one whole model, and loses nothing of the user's."""

import errno
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from planted import planted

from pprgat import NodeClassifier, read_graph

GRAPH, X, Y = planted(90)


@pytest.fixture(scope="module")
def models():
    return [NodeClassifier(epochs=2, random_state=seed, note=print).fit(GRAPH, X, Y) for seed in range(2)]


def save(model, folder):
    model.save(folder, {"predictions.csv": lambda path: path.write_text(str(model.random_state))})


def state(folder):
    """Whose model the folder holds, and whose predictions."""
    predictions = folder / "predictions.csv"
    return NodeClassifier.load(folder).random_state, int(predictions.read_text()) if predictions.exists() else None


def visible(folder):
    return sorted(path.name.split("-")[0] for path in folder.iterdir() if not path.name.startswith("."))


def test_saves_at_once_leave_one_whole_model_that_can_always_be_read(models, tmp_path):
    save(models[0], tmp_path)

    def work(job):
        for _ in range(15):
            save(models[job], tmp_path) if job < 2 else NodeClassifier.load(tmp_path)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert state(tmp_path) in [(0, 0), (1, 1)]
    assert visible(tmp_path) == ["model.json", "predictions.csv", "weights"]


def test_a_save_that_stops_at_any_step_leaves_no_mismatched_pair(models, tmp_path, monkeypatch):
    rename, outcomes = Path.replace, []
    for stop in range(4):
        save(models[0], folder := tmp_path / f"interrupted {stop}")
        killed, steps = tmp_path / f"killed {stop}", count()

        def interrupt(source, target, stop=stop, steps=steps, folder=folder, killed=killed):
            if next(steps) == stop:
                shutil.copytree(folder, killed)  # what a kill would leave, with no chance to tidy up
                raise KeyboardInterrupt
            return rename(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", interrupt)
            with pytest.raises(KeyboardInterrupt):
                save(models[1], folder)
        outcomes.append((state(folder), state(killed)))
        save(models[1], killed)
        assert (state(killed), len(list(killed.glob(".*")))) == ((1, 1), 1)
    assert outcomes == [((0, 0), (0, 0)), ((0, 0), (0, None)), ((0, 0), (0, None)), ((1, None), (1, None))]


def test_a_full_disk_leaves_the_earlier_pair(models, tmp_path):
    def fill(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    save(models[0], tmp_path)
    with pytest.raises(OSError, match="No space"):
        models[1].save(tmp_path, {"predictions.csv": fill})
    assert (state(tmp_path), len(list(tmp_path.iterdir()))) == ((0, 0), 4)


def test_old_predictions_leave_with_their_model_and_the_users_files_stay(models, tmp_path):
    save(models[0], tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    NodeClassifier.load(tmp_path).save(tmp_path)
    assert state(tmp_path) == (0, 0)
    models[1].save(tmp_path)
    assert (state(tmp_path), visible(tmp_path)) == ((1, None), ["model.json", "notes.txt", "weights"])
    save(models[1], tmp_path)
    (tmp_path / "predictions.csv").write_text("corrected by hand")
    save(models[0], tmp_path)
    assert (state(tmp_path), next(tmp_path.glob("predictions-*.csv")).read_text()) == ((0, 0), "corrected by hand")


def test_an_extra_file_replaces_neither_a_training_file_nor_the_model(tmp_path):
    pl.DataFrame({"id": np.arange(90), "label": Y}).write_csv(tmp_path / "predictions.csv")
    model = NodeClassifier(epochs=2).fit(read_graph(GRAPH, X, tmp_path / "predictions.csv"))
    with pytest.raises(FileExistsError, match="training file"):
        save(model, tmp_path)
    for name in "model.json", "../other.csv":
        with pytest.raises(ValueError, match="cannot be the name"):
            model.save(tmp_path, {name: Path.touch})
    assert visible(tmp_path) == ["predictions.csv"]
