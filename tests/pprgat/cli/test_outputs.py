"""No command loses a user's file, fails late, or leaves a model beside another's predictions."""

import json
import os
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from commands import CLASSES, IDS, TRAIN, Y, read, run, write, write_files
from processes import python

from pprcore._helpers import checks
from pprgat.cli import reopening, train_own

QUICK = f"{TRAIN} --epochs 2"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("trained"))
        write_files()
        write("split.csv", ["id", "split"], zip(IDS, ["train"] * 60 + ["val"] * 20 + ["test"] * 20, strict=False))
        run(f"{QUICK} --split split.csv")
    return folder


@pytest.fixture(autouse=True)
def files(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "moved"))


@contextmanager
def nothing_changes():
    def contents():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = contents()
    yield
    assert contents() == before


@contextmanager
def files_of_at_most(size):
    """As good as a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["edges.csv", "features.csv", "labels.csv", "split.csv"])
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_no_output_replaces_a_training_file(name, link):
    other_graph = "--edges {} --features {}".format(
        *(shutil.copy(f"{n}.csv", f"new-{n}.csv") for n in ("edges", "features"))
    )
    commands = [f"{command} --out {'link.csv' if link else name}" for command in ("predict model", "embed model")]
    commands.append(f"{commands[0]} {other_graph}")
    if link:
        Path("again").mkdir()
        for path in ("link.csv", "link.png", "again/predictions.csv"):
            link(Path(name).resolve(), path)
        commands += ["explain model 7 --plot link.png"]
        commands += [f"{QUICK} --split split.csv {option}" for option in ("--plot link.png", "--out again")]
    for command in commands:
        with nothing_changes(), pytest.raises(FileExistsError, match="one of the input files"):
            run(command)


@pytest.mark.parametrize("option", ["--nodes", "--add-edges", "--features", "--features features.csv --edges"])
def test_no_output_replaces_an_input_or_the_model(option):
    shutil.copy("edges.csv", "mine.csv")
    os.symlink("model/model.json", "link.csv")
    for out in ("mine.csv", "link.csv"):
        with nothing_changes(), pytest.raises(FileExistsError, match="one of the input files"):
            run(f"predict model {option} mine.csv --out {out}")


@pytest.mark.parametrize(
    "command",
    [
        f"{QUICK} --out edges.csv/model",
        f"{QUICK} --plot edges.csv/curves.png",
        "predict model --out edges.csv/out.csv",
        "embed model --out edges.csv/out.csv",
        "explain model 7 --plot edges.csv/why.png",
    ],
)
def test_an_output_that_cannot_be_written_fails_before_anything_is_read(command, monkeypatch):
    for module in (train_own, reopening):
        monkeypatch.setattr(module, "read_graph", None)
    with nothing_changes(), pytest.raises(OSError, match=r"edges.csv/.* cannot be written"):
        run(command)


@pytest.mark.parametrize("name", ["edges.csv", "features.csv", "labels.csv"])
def test_a_changed_training_file_is_named(name):
    Path(name).touch()
    assert "has changed" not in run("predict model --out out.csv").stderr
    header, first, *others = Path(name).read_text().splitlines()
    Path(name).write_text("\n".join([header, *others, first]))
    for command in ("predict model --out out.csv", "explain model 7"):
        (line,) = [line for line in run(command).stderr.splitlines() if "has changed" in line]
        assert f"{name} has changed since training" in line


@pytest.mark.parametrize("size", [1000, 20_000])
def test_a_retrain_that_fills_the_disk_leaves_the_old_pair(size):
    with nothing_changes(), files_of_at_most(size), pytest.raises(OSError, match="too large"):
        run(f"{QUICK} --seed 1")


def test_a_retrain_that_is_killed_never_leaves_the_new_model_beside_the_old_predictions():
    old = Path("model/model.json").read_text()
    python(f"""
        import os, pathlib
        from pprgat.cli import app
        replace = pathlib.Path.replace
        pathlib.Path.replace = lambda path, to: (replace(path, to), to.name == "model.json" and os._exit(0))
        app("{QUICK} --seed 1".split())
    """)
    assert Path("model/model.json").read_text() != old
    assert not Path("model/predictions.csv").exists()
    run("predict model --out out.csv")
    assert len(read("out.csv")) == 150


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.xlsx"])
def test_a_full_disk_names_the_file_and_leaves_the_earlier_one(name):
    Path(name).write_text("earlier")
    with nothing_changes(), files_of_at_most(1000), pytest.raises(OSError, match=f"{name} cannot be written"):
        run(f"predict model --out {name}")


def test_an_id_too_long_for_a_sheet_is_refused():
    for name in ("edges.csv", "features.csv"):
        Path(name).write_text(Path(name).read_text().replace("n149", "n" * 33_000))
    with nothing_changes(), pytest.raises(ValueError, match=r"out.xlsx, row \d+: a cell takes 32,767"):
        run("predict model --out out.xlsx")


def test_what_exceeds_the_memory_is_refused(monkeypatch):
    monkeypatch.setattr(checks, "memory_bytes", lambda: 2**30)
    Path("huge.mtx").write_text("%%MatrixMarket matrix coordinate real general\n300000000 300000000 1\n1 2 1\n")
    write("ring.csv", ["source", "target"], [(node, (node + 1) % 20_000) for node in range(20_000)])
    write("many.csv", ["id", "label"], [(node, f"c{node // 4}") for node in range(20_000)])
    for edges in ("huge.mtx", "ring.csv"):
        with nothing_changes(), pytest.raises(MemoryError):
            run(f"train --edges {edges} --labels many.csv --out model")


def test_a_score_on_training_nodes_is_not_called_validation():
    nodes = [list(Y).index(code) for code in range(3)]
    write("labels.csv", ["id", "label"], [(IDS[node], CLASSES[Y[node]]) for node in nodes])
    result = run(f"{QUICK} --json --plot curves.svg")
    summary = json.loads(result.stdout)
    assert (summary["val_score"], summary["test_score"], summary["validation"]["scored_on"]) == (None, None, "training")
    assert "training accuracy" in result.stderr
    assert "validation" not in (result.stderr + Path("curves.svg").read_text()).lower()
