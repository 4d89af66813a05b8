import json
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from planted import hide, planted
from strategies import graphs
from typer.testing import CliRunner

from pprcore import Graph, approx_ppr_topk
from pprcore._helpers import checks
from pprcore.batches import layerwise
from pprcore.neighbors import lazy
from pprgat import NodeClassifier, datasets, read_graph
from pprgat.cli import app
from pprgat.columns import encoder
from pprgat.estimators.saving.edges import is_directed
from pprgat.research.experiment import Experiment
from pprgat.training import recipe

GRAPH, X, Y = planted()
SHOWN, HIDDEN = hide(Y)
TRAIN = "train --edges edges.csv --features x.npy --labels y.npy --out model --epochs 6"


def run(command):
    return CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)


@pytest.fixture
def edges(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("y.npy", SHOWN)
    table = pl.DataFrame(dict(zip(("source", "target"), sp.triu(GRAPH).coords, strict=True)))
    table.write_csv("edges.csv")
    return table


@pytest.mark.parametrize(
    ("features", "settings"), [(X, {}), (sp.csr_array(X), {"mode": "local", "attention_layers": 2}), (None, {})]
)
def test_batches_learn_in_fewer_epochs(features, settings):
    whole, batched = (
        NodeClassifier(epochs=4, batch_size=size, settings=settings).fit(GRAPH, features, SHOWN) for size in (None, 8)
    )
    assert (whole.recipe_.batch_size, batched.recipe_.batch_size) == (None, 8)
    assert batched.history_[0]["val_loss"] < whole.history_[0]["val_loss"]
    assert batched.score(GRAPH, features, np.where(HIDDEN, Y, -1)) > 0.7


def test_a_built_in_data_set_takes_a_batch_size():
    report = json.loads(run("train demo --batch-size 20 --epochs 10 --k 8 --set scaling=l2 --json").stdout)
    assert report["recipe"]["batch_size"] == 20
    assert report["test_score"] > 0.6


def test_a_step_that_would_not_fit_is_cut_into_batches(monkeypatch):
    demo = datasets.load("demo")
    monkeypatch.setattr(checks, "memory_bytes", lambda: 2_500_000)
    model = NodeClassifier(epochs=6, k=4, settings={"hidden": 256}).fit(GRAPH, X, SHOWN)
    assert 1 < model.recipe_.batch_size < 100
    assert model.score(GRAPH, X, Y) > 0.7
    assert Experiment(demo, recipe.load("demo", "pprgat", overrides={"k": 4})).trainer.recipe.batch_size < 100


def test_few_and_many_nodes_are_scored_as_they_are_predicted():
    model = NodeClassifier(epochs=4, k=4).fit(GRAPH, X, SHOWN)
    for count in (20, 300):
        assert model.score(GRAPH, X, dict(enumerate(model.predict(GRAPH, X)[:count]))) == 1


@pytest.mark.parametrize("kind", ["mapped", "sparse"])
def test_features_are_never_copied_whole(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(layerwise, "MOST_ROWS", 256)
    monkeypatch.setattr(encoder, "SAMPLE_ROWS", 64)
    monkeypatch.setattr(encoder, "CHECKED_ROWS", 64)
    random, count = np.random.default_rng(0), 20_000
    values = random.random((count, 512), np.float32)
    if kind == "mapped":
        values[0, 0] = np.nan
        np.save(tmp_path / "x.npy", values)
        features, size = np.load(tmp_path / "x.npy", mmap_mode="r"), values.nbytes
    else:
        features = sp.csr_array(values * (values > 0.7))
        size = 8 * features.nnz
    graph, labels = Graph(random.integers(count, size=(2, count)), num_nodes=count), dict(enumerate(Y[:60]))
    model = NodeClassifier(epochs=1, k=4, fill_missing=True, settings={"hidden": 8, "dense_layers": 0})
    model.fit(GRAPH, X, SHOWN)  # imports all that is needed
    tracemalloc.start()
    model.fit(graph, features, labels).predict(graph, features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 4


def test_a_store_gives_the_same_model_without_a_push(tmp_path, monkeypatch):
    expected = NodeClassifier(epochs=4).fit(GRAPH, X, SHOWN).predict_proba(GRAPH, X)
    approx_ppr_topk(GRAPH, out=tmp_path / "ppr")
    monkeypatch.setattr(lazy, "approx_ppr_topk", None)
    model = NodeClassifier(epochs=4).fit(GRAPH, X, SHOWN, ppr=tmp_path / "ppr")
    assert_array_equal(model.predict_proba(GRAPH, X, ppr=tmp_path / "ppr"), expected)
    assert model.explain(GRAPH, X, 5, ppr=tmp_path / "ppr").confidence == pytest.approx(expected[5].max())


def test_a_store_of_the_default_rows_serves_the_default_portfolio(tmp_path):
    approx_ppr_topk(GRAPH, out=tmp_path)
    model = NodeClassifier(effort="fast").fit(GRAPH, X, SHOWN, ppr=tmp_path)
    assert (model.recipe_.alpha, model.recipe_.k) == (0.25, 32)


def test_commands_take_a_store_of_their_own_graph_and_parameters(edges):
    edges = edges.filter(pl.col("source") != 7, pl.col("target") != 7)  # only the features name that node
    edges.write_csv("edges.csv")
    run("ppr edges.csv --out store")
    run(f"{TRAIN} --ppr store --batch-size 32")
    run("predict model --out out.csv")
    assert_allclose(pl.read_csv("out.csv")["confidence"], pl.read_csv("model/predictions.csv")["confidence"])
    with pytest.raises(ValueError, match="k = 32, not 8"):
        run(f"{TRAIN} --ppr store --k 8")
    edges[1:].write_csv("edges.csv")
    with pytest.raises(ValueError, match=r"another graph.* same edges, --directed"):
        run("predict model --ppr store --out out.csv")


@pytest.mark.parametrize("kind", ["named", "directed", "zero weights", "short matrix", "own order"])
def test_a_store_serves_the_files_that_add_nodes_or_reorder_them(edges, kind):
    names = pl.Series("id", [f"n{node * 7919 % 1000}" for node in range(300)])
    edges = edges.filter(pl.col("source") != 7, pl.col("target") != 7, pl.col("target") != 299)
    matrix, file = sp.csr_array((np.ones(len(edges)), edges.to_numpy().T), shape=(299, 299)), "edges.csv"
    ids = pl.Series("id", np.arange(300)) if kind == "short matrix" else names
    table = pl.DataFrame({end: ids.gather(edges[end]) for end in edges.columns})
    if kind == "zero weights":  # the store holds node 5, which has no edge, and lacks node 7
        table = table.with_columns(weight=(edges != 5).to_numpy().all(axis=1) * (1 + np.arange(len(edges)) % 3))
    table.write_csv(file)
    if kind == "short matrix":
        sp.save_npz(file := "edges.npz", matrix)
    if kind == "own order":
        np.savez(file := "edges.npz", adj=matrix.toarray(), ids=names[:299].to_list())
    options = "--directed" if kind == "directed" else ""
    pl.DataFrame(X).with_columns(ids, label=Y).write_csv("nodes.csv")
    run(f"ppr {file} --out store --k 300 --eps 1e-6 {options}")  # so that no tie is broken by a node's number
    run(
        f"train --edges {file} --features nodes.csv --labels nodes.csv --out model --k 300 --eps 1e-6 --epochs 2 "
        f"--ppr store {options}"
    )
    run("predict model --ppr store --out stored.csv --probabilities")
    run("predict model --out computed.csv --probabilities")
    stored, computed = (pl.read_csv(name).select("^p_.*$") for name in ("stored.csv", "computed.csv"))
    assert_allclose(stored, computed, atol=1e-3 if kind == "own order" else 0, rtol=0)
    assert run(f"explain model {ids[7]} --ppr store").exit_code == 0


@pytest.mark.parametrize("files", ["a.mtx --features x.npy", "a.mtx", "edges.csv --features x.npy"])
def test_predict_numbers_the_rows_as_the_labels_made_train_number_them(edges, files):
    edges.filter(pl.col("source") != 0).write_csv("edges.csv")
    scipy.io.mmwrite("a.mtx", GRAPH)
    pl.DataFrame({"id": np.arange(300), "label": Y}).write_csv("labels.csv")
    run(f"train --edges {files} --labels labels.csv --out model --epochs 2")
    for again in ("", f"--edges {files}"):
        run(f"predict model {again} --out out.csv")
        assert pl.read_csv("out.csv").equals(pl.read_csv("model/predictions.csv").drop("split"))


@pytest.mark.parametrize(("dtype", "order"), [("float32", "C"), (">f8", "F")])
def test_commands_leave_npy_features_in_their_file(edges, monkeypatch, dtype, order):
    monkeypatch.setattr(layerwise, "MOST_ROWS", 256)
    monkeypatch.setattr(encoder, "SAMPLE_ROWS", 64)
    monkeypatch.setattr(encoder, "CHECKED_ROWS", 64)
    run(TRAIN)  # imports all that is needed
    values = np.random.default_rng(0).random((20_000, 512), np.float32)
    np.save("x.npy", values.astype(dtype, order=order))
    np.save("y.npy", np.r_[Y[:60], np.full(19_940, -1)])
    tracemalloc.start()
    run(f"{TRAIN} --k 4 --set hidden=8")
    run("predict model --out out.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 4
    data = read_graph("edges.csv", "x.npy", note=print)
    assert data.features.flags.writeable
    expected = NodeClassifier.load("model").predict_proba(data.graph, data.features).max(axis=1)
    assert_allclose(pl.read_csv("out.csv")["confidence"], expected, atol=1e-6)


def test_mapped_features_are_checked_and_may_lack_rows(edges):
    values = np.ones((9000, 64))
    values[8500, 3] = 1e39
    np.save("x.npy", values)
    with pytest.raises(ValueError, match=r"row 8500 .* infinite"):
        run(TRAIN)
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:-8])
    with pytest.raises(ValueError, match=r"x\.npy cannot be read"):
        run(TRAIN)
    np.save("x.npy", values[:2].astype(object))
    with pytest.raises(ValueError, match=r"x\.npy cannot be read.*objects"):
        run(TRAIN)
    np.save("x.npy", (9 * X[:290]).astype(np.int8))
    assert "count as missing" in run(f"{TRAIN} --fill-missing").stderr
    assert len(pl.read_csv("model/predictions.csv")) == 300


def test_a_model_trained_with_weights_needs_them_unless_told(edges):
    edges.with_columns(weight=np.arange(len(edges)) % 5 + 1).write_csv("weighted.csv")
    run(TRAIN.replace("edges.csv", "weighted.csv"))
    assert run("predict model --out out.csv").exit_code == 0
    with pytest.raises(ValueError, match="trained on weighted edges"):
        run("predict model --edges edges.csv --features x.npy --out out.csv")
    assert run("predict model --edges edges.csv --features x.npy --out out.csv --weight-column none").exit_code == 0
    pl.concat([edges, edges[:5]]).write_csv("repeated.csv")  # a few repeated rows are not weights
    run(TRAIN.replace("edges.csv", "repeated.csv"))
    assert run("predict model --edges edges.csv --features x.npy --out out.csv").exit_code == 0


def test_an_option_that_would_be_ignored_is_refused(edges):
    assert "no --test-fraction" in run(f"{TRAIN} --split edges.csv --test-fraction 0.3").stderr
    with pytest.raises(ValueError, match="needs --split"):
        run(f"{TRAIN} --split-index 1")


@given(graphs())
def test_direction_is_told_as_by_the_transpose(matrix):
    for graph in map(Graph, (matrix, matrix + matrix.T, (matrix + matrix.T > 0) + sp.triu(matrix))):
        assert is_directed(graph) == bool((graph.adjacency() != graph.adjacency().T).nnz)
