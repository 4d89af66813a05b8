from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from pprgat.cli import app

RATINGS = "user_id,movie_id\nann,alien\nbob,alien\nbob,brazil\ncyd,brazil\ncyd,casino\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(edges, arguments):
    Path("edges.csv").write_text(edges)
    result = CliRunner().invoke(app, ["related", "edges.csv", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def targets(edges, arguments=""):
    run(edges, f"--out out.csv {arguments}")
    return dict(pl.read_csv("out.csv").group_by("source", maintain_order=True).agg("target").rows())


def test_friends_of_friends_come_first():
    assert targets("source,target\nann,bob\nbob,cyd\ncyd,dan\n") == {
        "ann": ["cyd", "dan"],
        "bob": ["dan"],
        "cyd": ["ann"],
        "dan": ["bob", "ann"],
    }


def test_each_kind_gets_the_other():
    found = targets(RATINGS, "--sources casino,ann")
    assert list(found.items()) == [("casino", ["bob", "ann"]), ("ann", ["brazil", "casino"])]
    assert targets(RATINGS, "--sources ann --k 1 --no-bipartite") == {"ann": ["bob"]}
    assert targets(RATINGS, "--sources ann --among cyd,alien") == {"ann": ["cyd"]}
    assert targets("user_id,movie_id\n1,1\n2,1\n2,2\n") == {"user:1": ["movie:2"], "movie:2": ["user:1"]}


def test_a_basket_gets_other_things():
    Path("seeds.csv").write_text("query,node\nbasket,alien\nbasket,casino\n")
    assert targets(RATINGS, "--personalization seeds.csv") == {"basket": ["brazil"]}


def test_hidden_links_are_found_more_often_than_by_popularity():
    users, films = np.random.default_rng(0).integers([[200], [15]], size=(2, 2000))
    edges = "user_id,movie_id\n" + "".join(
        f"{user},{user % 5 * 15 + film}\n" for user, film in zip(users, films, strict=True)
    )
    result = run(edges, "--tune")
    recall = {line[:18].strip(): float(line.split()[-2]) for line in result.stdout.splitlines()[1:]}
    assert min(recall["PPR"], recall["Common neighbours"]) > 0.9 > 0.4 > recall["Popularity"] > 0
    assert "Chose --alpha" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Pass --out"),
        ("--tune --alpha 0.3", "leave them out"),
        ("--out edges.csv", "one of the input files"),
        ("--out out.csv --among dune", "no node 'dune'"),
        ("--out out.csv --directed", "every walk ends there"),
        ("--evaluate --sources ann", "too few links"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, FileExistsError), match=message):
        run(RATINGS, arguments)
