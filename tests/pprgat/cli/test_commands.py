import csv
import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from planted import hide, planted
from processes import pprgat, python
from typer.testing import CliRunner

from pprgat import NodeClassifier, read_graph
from pprgat.cli import app

GRAPH, X, Y = planted(150, signal=2)
IDS = ["007", "7", "1.0", "NA", "=SUM(A1)", 'a "b", c', "$x^$", *(f"n{node}" for node in range(7, 150))]
CLASSES = np.array(["01", "big cat", "=dog"])
TRAIN = "train --edges edges.csv --features features.csv --labels labels.csv --out model"


def write(name, header, rows):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def read(name):
    with open(name, newline="") as file:
        return [{key: cell.strip() for key, cell in row.items()} for row in csv.DictReader(file)]


def run(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("edges.csv", ["source", "target"], [(IDS[i], IDS[j]) for i, j in zip(*sp.triu(GRAPH).coords, strict=True)])
    write("features.csv", ["id", *"abcdef"], [(node, *row) for node, row in zip(IDS, X, strict=True)][::-1])
    write("labels.csv", ["id", "label"], list(zip(IDS, CLASSES[Y], strict=True))[:100])


def test_train_predict_and_explain_keep_the_ids():
    result = run(f"{TRAIN} --plot curves.png")
    assert "150 nodes" in result.stderr
    assert "6 features, 3 classes on 100 labelled nodes" in result.stderr
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")
    run("predict model --edges edges.csv --features features.csv --out out.csv")
    text, predicted = Path("out.csv").read_text(), {row["id"]: row["label"] for row in read("out.csv")}
    assert text.startswith("id,label,confidence\n")
    assert '\n"007",' in text
    assert sorted(predicted) == sorted(IDS)
    assert np.mean([predicted[node] for node in IDS[100:]] == CLASSES[Y[100:]]) > 0.9
    assert predicted == {row["id"]: row["label"] for row in read("model/predictions.csv")}

    printed = run("explain model 007 '$x^$' --top 3 --plot why.svg").stdout
    assert f"Node 007: {predicted['007']}, confidence" in printed
    assert "Node $x^$:" in Path("why.svg").read_text()


def test_another_graph_with_its_columns_in_another_order():
    run(TRAIN)
    graph, x, y = planted(120, seed=5, signal=2)
    write("new.csv", ["from", "to"], zip(*graph.nonzero(), strict=True))
    pl.DataFrame(x[:, ::-1], list("fedcba")).with_row_index("node").write_parquet("new.parquet")
    run("predict model --edges new.csv --features new.parquet --out out.parquet --probabilities")
    table = pl.read_parquet("out.parquet")
    assert table["id"].to_list() == list(map(str, range(120)))
    assert np.mean(table["label"].to_numpy() == CLASSES[y]) > 0.9
    assert table["confidence"].equals(table.select(pl.max_horizontal("^p_.*$")).to_series())


def test_test_labels_change_the_score_and_nothing_else():
    write("split.csv", ["id", "split"], zip(IDS, ["train"] * 50 + ["val"] * 20 + ["test"] * 30, strict=False))
    reports, outputs = [], []
    for labels in (Y, np.r_[Y[:70], (Y[70:] + 1) % 3]):
        write("labels.csv", ["id", "label"], list(zip(IDS, CLASSES[labels], strict=True))[:100])
        reports.append(json.loads(run(f"{TRAIN} --split split.csv --json --epochs 40").stdout))
        outputs.append({path.name: path.read_bytes() for path in Path("model").iterdir()})
    assert outputs[0] == outputs[1]
    assert reports[0]["test_nodes"] == 30
    assert reports[0]["test_score"] > 0.85 > 0.15 > reports[1]["test_score"]


def test_several_labels_without_features():
    names = ["a", "a|b", "c"]
    write("labels.csv", ["id", "tags"], [(node, names[code]) for node, code in zip(IDS[:100], Y, strict=False)])
    assert (
        json.loads(run("train --edges edges.csv --labels labels.csv --out model --json").stdout)["metric"] == "micro-F1"
    )
    run("predict model --out out.csv")
    predicted = {row["id"]: row["label"] for row in read("out.csv")}
    assert np.mean([predicted[IDS[node]] == names[Y[node]] for node in range(100, 150)]) > 0.8
    assert "attention" in run("explain model NA").stdout


def test_a_model_from_python_keeps_its_direction_on_the_command_line():
    graph = sp.triu(GRAPH)
    model = NodeClassifier(epochs=10).fit(graph, X, hide(Y)[0])
    model.save("model")
    write("numbered.csv", ["source", "target"], zip(*graph.coords, strict=True))
    write("features.csv", ["id", *"zyxwvu"], [(node, *row) for node, row in enumerate(X)])
    run("predict model --edges numbered.csv --features features.csv --out out.csv")
    np.testing.assert_allclose(pl.read_csv("out.csv")["confidence"], model.predict_proba(graph, X).max(1), atol=1e-6)


def test_ppr_gives_the_values_solved_by_hand_in_every_format():
    Path("small.txt").write_text("007 b 2\n007 NA 1\nb 007 1\nNA 007 5\nx b 1\n")
    Path("sources.txt").write_text("007\n")
    for out, sources in {"p.csv": "007", "p.parquet": "007,007", "p.tsv.gz": "sources.txt", "p.npz": "007"}.items():
        run(f"ppr small.txt --directed --eps 1e-9 --sources {sources} --out {out}")
    tables = [pl.read_parquet("p.parquet")]
    tables += [pl.read_csv(name, separator=s, infer_schema=False) for name, s in (("p.csv", ","), ("p.tsv.gz", "\t"))]
    for table in tables:
        assert table["source", "target"].rows() == [("007", "007"), ("007", "b"), ("007", "NA")]
        np.testing.assert_allclose(table["score"].cast(float), [4 / 7, 2 / 7, 1 / 7], atol=1e-6)
    with np.load("p.npz") as file:
        scores = dict(zip(file["ids"], sp.load_npz("p.npz").toarray()[0], strict=True))
        assert file["sources"].tolist() == ["007"]
    assert scores == pytest.approx({"007": 4 / 7, "b": 2 / 7, "NA": 1 / 7, "x": 0}, abs=1e-6)


def test_help_and_ppr_load_no_framework():
    printed = python("""
        import sys
        from pprgat.cli import app
        for arguments in (["train", "--help"], ["ppr", "edges.csv", "--out", "ppr.csv"]):
            app(arguments, standalone_mode=False)
            print("loaded", sorted({"numpy", "torch", "tensorflow", "matplotlib"} & set(sys.modules)))
    """)
    assert [line for line in printed.splitlines() if "loaded" in line] == ["loaded []", "loaded ['numpy']"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ppr edges.csv --out edges.csv", "one of the input files"),
        ("ppr edges.csv --out out.docx", "must end in"),
        ("ppr edges.csv --out out.csv --sources 1", "no node '1' (there is '1.0'"),
        ("train --edges edges.csv --out model", "needs --labels"),
        (f"{TRAIN} --label-column kind", "no column 'kind'"),
        ("predict . --out out.csv", "not a saved model"),
    ],
)
def test_faults_give_a_message_and_leave_the_files(command, message):
    Path("out.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = pprgat(*command.split())
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_one_npz_file_is_enough(data_folder):
    actor = data_folder / "npz" / "actor.npz"
    result = run(f"train --edges {actor} --split {actor} --split-index 3 --out model --epochs 2 --json")
    assert "7,600 nodes, 26,659 edges, undirected, unweighted, 932 features, 5 classes" in result.stderr
    assert json.loads(result.stdout)["test_nodes"] == np.load(actor)["test_masks"][3].sum()


def test_facebook_goes_through_unedited(data_folder):
    stem = data_folder / "facebook" / "facebook"
    files = f"--edges {stem}_edges.csv --features {stem}.json --labels {stem}_target.csv"
    assert json.loads(run(f"train {files} --out model --epochs 20 --json").stdout)["test_score"] > 0.92
    assert run("explain model 1").stdout.startswith("Node 1: government")


def test_a_model_from_the_command_line_takes_the_files_column_order_in_python():
    write("features.csv", ["id", *"fbdcea"], [(node, *row) for node, row in zip(IDS, X, strict=True)])
    run(f"{TRAIN} --epochs 4")
    data = read_graph("edges.csv", "features.csv", note=print)
    confidences = NodeClassifier.load("model").predict_proba(data.graph, data.features).max(axis=1)
    np.testing.assert_allclose(confidences, pl.read_csv("model/predictions.csv")["confidence"], atol=1e-6)
    first = Path("model/predictions.csv").read_text()
    pl.read_csv("features.csv", infer_schema=False).select("id", *"abcdef").write_csv("features.csv")
    run(f"{TRAIN} --epochs 4")
    assert Path("model/predictions.csv").read_text() == first
