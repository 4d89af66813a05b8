import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from ppr_jobs import assert_same_bits, contents, loopback_client, skewed_graph
from typer.testing import CliRunner

from pprcore import LazyNeighbors, approx_ppr_topk, open_ppr, ppr_neighbors, store
from pprgat import read_graph
from pprgat.cli import app

GRAPH = skewed_graph(200)
EDGES = 'source,target\n007,7\n7,NA\nNA,"a ""b"", c"\né,007\né,NA\n'


def ppr(arguments):
    result = CliRunner().invoke(app, ["ppr", *shlex.split(arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stderr


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text(EDGES)
    GRAPH.save("graph")


@pytest.mark.parametrize("out", ["store", "runs/alpha-0.25/"])
def test_a_store_holds_the_matrix_and_the_names(out):
    ppr(f"edges.csv --out {out} --sources é,007 --k 3")
    ppr("edges.csv --out ppr.npz --sources é,007 --k 3")
    data, ids = read_graph("edges.csv", note=print), store.read_ids(out)
    assert_same_bits(open_ppr(out, data.graph), sp.load_npz("ppr.npz"))
    assert ids == data.ids.to_list()
    assert set(ids) == {"007", "7", "NA", 'a "b", c', "é"}
    assert [ids[row] for row in store.read_sources(out)] == ["é", "007"]
    assert "Found 2 of 2 rows" in ppr(f"edges.csv --out {out.rstrip('/')} --sources é,007 --k 3")


def test_the_same_graph_under_other_names_is_another_job():
    ppr("edges.csv --out store")
    before = contents(Path("store"))
    Path("edges.csv").write_text(EDGES.replace("é", "è"))
    with pytest.raises(ValueError, match="other node names"):
        ppr("edges.csv --out store")
    assert contents(Path("store")) == before


def test_a_saved_graph_is_read_with_numbered_nodes():
    ppr("graph --out store")
    assert_same_bits(open_ppr("store", GRAPH), approx_ppr_topk(GRAPH))
    ppr("graph --out ppr.csv --sources 199 --k 1")
    assert Path("ppr.csv").read_text() == "source,target,score\n199,199,1.0\n"


def test_training_can_reuse_a_store():
    ppr("graph --out store --normalization sym")
    assert_same_bits(LazyNeighbors(GRAPH, store="store").take(np.arange(200)), ppr_neighbors(GRAPH))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("edges.csv --out .", "holds other files"),
        ("graph --out graph", "holds other files"),
        ("edges.csv --out edges.csv/", "is a file"),
        ("edges.csv --out ppr.bin", "or in / for a store"),
        ("graph --out store --directed", "--directed does not apply"),
        ("graph --out store --sources 200", "no node '200'"),
        ("graph --out store --alpha 2", "alpha must be between"),
        (". --out store", "not a folder written by Graph.save"),
    ],
)
def test_faults_are_named_and_nothing_is_written(arguments, message):
    before = sorted(Path().rglob("*"))
    with pytest.raises((ValueError, OSError), match=message):
        ppr(arguments)
    assert sorted(Path().rglob("*")) == before


def test_a_scheduler_gives_the_same_files():
    pytest.importorskip("distributed")
    with loopback_client(workers=1) as client:
        for out in ("store", "ppr.csv"):
            assert "Workers: 1;" in ppr(f"graph --out dask/{out} --scheduler {client.scheduler.address}")
            ppr(f"graph --out {out}")
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] >= 8
    assert contents(Path("dask/store")) == contents(Path("store"))
    assert Path("dask/ppr.csv").read_text() == Path("ppr.csv").read_text()
