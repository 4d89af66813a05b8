from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from pprcore import open_ppr, store
from pprgat.cli import app

SEEDS = "query,node,weight\nboth,ann,1\n=one,bob,5\nboth,cyd,1\n"
#: ann and bob follow each other, and cyd only follows cyd.
EXPECTED = [[2 / 7, 3 / 14, 1 / 2], [3 / 7, 4 / 7, 0]]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("edges.csv").write_text("source,target\nann,bob\ncyd,cyd\n")


def ppr(seeds, out, *options):
    Path("seeds.csv").write_text(seeds)
    arguments = ["ppr", "edges.csv", "--personalization", "seeds.csv", "--eps", "1e-9", "--out", out, *options]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0


@pytest.mark.parametrize(
    "seeds",
    [
        SEEDS,
        SEEDS.partition("\n")[2],
        "both\tann\n=one\tbob\n\nboth\tcyd\n",
        "Weight;Node;Query\n0,5;ann;both\n1;bob;=one\n0,25;cyd;both\n0,25;cyd;both\n",
        "Our baskets\nbasket,product_id\nboth,ann\n=one,bob\nboth,cyd\n",
    ],
)
def test_each_query_gets_its_row(seeds):
    ppr(seeds, "out.npz")
    assert_allclose(sp.load_npz("out.npz").toarray(), EXPECTED, atol=1e-6)
    assert np.load("out.npz")["sources"].tolist() == ["both", "=one"]


def test_tables_and_stores_keep_the_names_of_the_queries():
    ppr(SEEDS, "out.csv", "--k", "1")
    assert pl.read_csv("out.csv").drop("score").rows() == [("both", "cyd"), (" =one", "bob")]
    ppr(SEEDS, "store/")
    assert_allclose(open_ppr("store").toarray(), EXPECTED, atol=1e-6)
    assert store.read_queries("store") == ["both", "=one"]
    with pytest.raises(ValueError, match="other query names"):
        ppr(SEEDS.replace("both", "pair"), "store/")


@pytest.mark.parametrize(
    ("seeds", "options", "message"),
    [
        (SEEDS + "both,Bob,1\n", [], "line 5: edges.csv has no node 'Bob' .there is 'bob'"),
        (SEEDS + "both,bob,-1\n", [], "line 5: the weight must be"),
        (SEEDS + "both,bob,\n", [], "line 5: the weight must be"),
        (SEEDS + "none,bob,0\n", [], "all weights of the query 'none' are 0"),
        ("ann\nbob\n", [], "The columns are query, node"),
        ("query,node,year\nq,ann,1999\n", [], "is 'year' the weight"),
        (SEEDS, ["--sources", "ann"], "only one of them"),
        (SEEDS, ["--normalization", "sym"], "only 'row'"),
        (SEEDS, ["--out", "seeds.csv"], "one of the input files"),
        (SEEDS, ["--eps", "fast"], "--eps must be 'auto' or a number"),
    ],
)
def test_bad_input_is_named(seeds, options, message):
    with pytest.raises((ValueError, FileExistsError), match=message):
        ppr(seeds, "out.csv", *options)
    assert not Path("out.csv").exists()
