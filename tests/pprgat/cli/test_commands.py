import json
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from commands import AUTOMATIC, CLASSES, GRAPH, IDS, TRAIN, X, Y, read, run, write, write_files
from planted import hide, planted
from polars.testing import assert_frame_equal
from processes import pprgat, python
from typer.testing import CliRunner

from pprgat import NodeClassifier, read_graph
from pprgat.cli import app
from pprgat.estimators import fitting


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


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
        outputs[-1]["model.json"] = json.loads(outputs[-1]["model.json"]) | {"origin": "has the files' hashes"}
    assert outputs[0] == outputs[1]
    assert reports[0]["test_nodes"] == 30
    assert reports[0]["test_score"] > 0.85 > 0.15 > reports[1]["test_score"]


def test_several_labels_without_features():
    names = ["a", "a|b", "c"]
    write("labels.csv", ["id", "tags"], [(node, names[code]) for node, code in zip(IDS[:100], Y, strict=False)])
    assert (
        json.loads(run("train --edges edges.csv --labels labels.csv --out model --json --effort fast").stdout)["metric"]
        == "micro-F1"
    )
    run("predict model --out out.csv")
    predicted = {row["id"]: row["label"] for row in read("out.csv")}
    assert np.mean([predicted[IDS[node]] == names[Y[node]] for node in range(100, 150)]) > 0.8
    assert "known labels +" in run("explain model NA").stdout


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
        for arguments in (["train", "--help"], ["--version"], ["ppr", "edges.csv", "--out", "ppr.csv"]):
            app(arguments, standalone_mode=False)
            print("loaded", sorted({"numpy", "torch", "tensorflow", "matplotlib"} & set(sys.modules)))
    """)
    assert [line for line in printed.splitlines() if "loaded" in line] == ["loaded []"] * 2 + ["loaded ['numpy']"]
    assert f"pprgat {version('pprgat')}\n" in printed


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


def test_without_a_setting_the_networks_are_chosen_and_with_one_just_that_is_trained(monkeypatch):
    asked, plan_for = [], fitting.plan_for

    def brief(sizes, effort, chosen, *others, **named):
        asked.append((effort, chosen))
        return plan_for(sizes, "fast", chosen | {"epochs": 2}, *others, **named)

    monkeypatch.setattr(fitting, "plan_for", brief)
    for options in ("", "--effort BEST --eps 1e-4", "--model pprgat-plus"):
        result = run(f"{AUTOMATIC} {options}")
    chosen = [each for each in asked if each[1].get("architecture") != "mlp"]  # not the report's baseline
    assert [effort for effort, _ in chosen] == ["standard", "best", "standard"]
    assert [each for _, each in chosen] == [{"eps": "auto"}, {"eps": 1e-4}, {"eps": "auto", "architecture": "pprgat"}]
    assert "Tried" in result.stderr
    assert "--effort has no effect" in run(f"{AUTOMATIC} --effort best --k 8").stderr


def test_two_classes_get_named_scores_and_a_column_to_rank_by():
    write("labels.csv", ["id", "label"], zip(IDS, np.where(Y == 0, "fraud", "fine"), strict=True))
    summary = json.loads(run(f"{TRAIN} --json --metric average-precision --class-weight none").stdout)
    table = pl.DataFrame(read("model/predictions.csv"))
    assert table.columns == ["id", "label", "confidence", "split", "p_fraud"]
    tested = table.filter(split="test")
    actual = np.array([Y[IDS.index(node)] == 0 for node in tested["id"]])
    right = (tested["label"] == "fraud").to_numpy() == actual
    assert (summary["metric"], summary["test_nodes"]) == ("accuracy", len(tested))
    assert summary["test_score"] == pytest.approx(right.mean())
    assert summary["balanced_accuracy"] == pytest.approx((right[actual].mean() + right[~actual].mean()) / 2)
    assert summary["validation"]["metric"] == "average_precision"
    assert summary["val_score"] * summary["validation"]["nodes"] % 1 == pytest.approx(0, abs=1e-6)  # an accuracy
    text = run(TRAIN).stdout
    assert all(name in text for name in ("ROC AUC", "average precision", "without the graph", "constant"))


def test_runs_are_single_runs_with_the_next_seeds_and_the_first_is_saved():
    noisy = np.where(np.arange(150) % 3, Y, 0)
    write("labels.csv", ["id", "label"], zip(IDS, CLASSES[noisy], strict=True))
    singles = [json.loads(run(f"{TRAIN} --json --seed {seed}").stdout)["test_score"] for seed in (4, 3)][::-1]
    first = Path("model/predictions.csv").read_text()
    summary = json.loads(run(f"{TRAIN} --json --seed 3 --runs 2").stdout)
    assert [each["test_score"] for each in summary["runs"]] == singles
    assert (summary["test_score"], summary["test_std"]) == pytest.approx((np.mean(singles), np.std(singles, ddof=1)))
    assert Path("model/predictions.csv").read_text() == first
    assert "Test accuracy over 2 runs" in run(f"{TRAIN} --runs 2 --epochs 2").stdout


def test_a_numeric_target_is_recognised_predicted_and_explained():
    prices = 100 + 10 * (X[:, 3] + X[:, 4])
    write("labels.csv", ["id", "price"], zip(IDS[:120], prices, strict=False))
    result = run(f"{TRAIN} --epochs 80 --plot curves.svg --metric mae")
    assert "this is a regression" in result.stderr
    assert all(name in result.stdout for name in ("R²", "MAE", "RMSE"))
    assert "Validation MAE" in Path("curves.svg").read_text()
    run("predict model --out out.parquet")
    table = pl.read_parquet("out.parquet")
    assert table.columns == ["id", "prediction", "low", "high"]
    assert np.corrcoef(table["prediction"], prices[[IDS.index(node) for node in table["id"]]])[0, 1] > 0.9
    assert "Contributions to the prediction of price" in run("explain model n140 --plot why.png").stdout
    for command in (f"{TRAIN} --class-weight balanced", "predict model --out out.csv --probabilities"):
        with pytest.raises(ValueError, match="numbers"):
            run(command)


def test_some_nodes_and_their_vectors_come_in_the_order_asked_for():
    run(f"{AUTOMATIC} --effort fast")
    Path("some.txt").write_text("id\nn140\n007\n")
    for command in ("predict", "embed"):
        run(f"{command} model --out all.parquet")
        run(f"{command} model --nodes some.txt --nodes 7,NA --out some.parquet")
        whole, some = pl.read_parquet("all.parquet"), pl.read_parquet("some.parquet")
        assert some["id"].to_list() == ["n140", "007", "7", "NA"]
        assert_frame_equal(some, some["id"].to_frame().join(whole, "id", maintain_order="left"), abs_tol=1e-4)
    vectors = NodeClassifier.load("model").embed(data := read_graph("edges.csv", "features.csv", note=print))
    assert whole["id"].to_list() == data.ids.to_list()
    np.testing.assert_allclose(whole.drop("id"), vectors, atol=1e-5)
    with pytest.raises(ValueError, match="no node 'n999'"):
        run("predict model --nodes n999 --out some.csv")


@pytest.mark.parametrize("features", ["--features features.csv", ""])
def test_added_edges_give_what_one_file_of_all_edges_gives(features):
    old = [(IDS[i], IDS[j], 1 + (i + j) % 4) for i, j in zip(*sp.triu(GRAPH).coords, strict=True)]
    new = [("new", "n8", 7), ("n9", "new", 0.5), old[0], ("n8", "n149", 2)]
    for name, rows in {"edges": old, "monday": new[:2], "tuesday": new[2:], "all": old + new}.items():
        write(f"{name}.csv", ["source", "target", "weight"], rows)
    run(f"train --edges edges.csv {features} --labels labels.csv --out model --epochs 4 --eps 1e-7 --k 200")
    adding = "predict model --add-edges monday.csv --add-edges tuesday.csv --out added.parquet"
    if features:
        with pytest.raises(ValueError, match=r"monday.csv brings the node 'new', which has no features"):
            run(adding)
        write(
            "more.csv", ["id", *"abcdef"], [(node, *row) for node, row in zip([*IDS, "new"], [*X, X[0]], strict=True)]
        )
        features = "--features more.csv"
    assert "replaces" not in run(f"{adding} {features}").stderr
    assert "--edges replaces the graph" in run(f"predict model --edges all.csv {features} --out all.parquet").stderr
    assert_frame_equal(*(pl.read_parquet(f"{name}.parquet").sort("id") for name in ("added", "all")), abs_tol=1e-4)


@pytest.mark.filterwarnings("always")
def test_a_warning_is_a_plain_note_and_a_traceback_can_be_had(monkeypatch):
    def warn_and_fail(*arguments, **options):
        warnings.warn("something to know", stacklevel=1)
        raise ValueError("deep inside")

    monkeypatch.setattr("pprgat.cli.train_own.read_graph", warn_and_fail)
    assert CliRunner().invoke(app, TRAIN.split()).stderr == "Note: something to know\n"
    command = ["ppr", "edges.csv", "--out", "out.docx"]
    assert "Traceback" in pprgat("--traceback", *command).stderr
    assert "Traceback" in pprgat(*command, PPRGAT_TRACEBACK="1").stderr


def test_of_torchruns_other_processes_none_prints_or_writes(monkeypatch):
    run(f"{TRAIN} --epochs 2")
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("RANK", "1")
    for command in ("predict model --nodes 7 --out out.csv", "embed model --nodes 7 --out out.csv", "explain model 7"):
        assert not run(command).output
    assert not Path("out.csv").exists()
