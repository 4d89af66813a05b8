import json
import tomllib
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from optuna.trial import FixedTrial
from processes import pprgat

from backends.common.schedule import Check
from pprgat import datasets
from pprgat.names import BENCHMARKS, MODELS
from pprgat.research import depth
from pprgat.research.experiment import Run
from pprgat.research.reproduce import Cell, run_cells
from pprgat.research.results import table
from pprgat.research.search import search, sustained_score
from pprgat.research.search_space import STEPS, first_guesses, stepped, suggest
from pprgat.training import recipe
from pprgat.training.problem import Trained


def test_reproduce_resumes_and_its_table_holds_the_runs(tmp_path):
    command = "reproduce", "--dataset", "demo", "--model", "mlp,PPRGo", "--out", tmp_path, "--jobs", 1
    assert pprgat(*command, "--runs", 1).returncode == 0
    first = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/demo/*")}
    printed = pprgat(*command, "--runs", 2).stdout
    assert [path.stat().st_mtime_ns for path in first] == list(first.values())
    saved = [json.loads(path.read_text()) for path in tmp_path.glob("runs/demo/*")]
    scores = [100 * entry["run"]["test_score"] for entry in saved if entry["model"] == "pprgo"]
    assert len(scores) == 2
    assert f"| pprgo | {np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f} |" in printed
    assert printed == (tmp_path / "results.md").read_text()
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


def test_a_changed_recipe_is_run_again(tmp_path):
    cells = [Cell("demo", "mlp", recipe.load("demo", "mlp", overrides={"epochs": n}), range(1)) for n in (1, 2)]
    assert [runs[0].epochs for runs in run_cells(cells, tmp_path, jobs=1).values()] == [1, 2]


def test_the_table_gives_the_papers_figure_and_the_caveat(data_folder):
    runs = [Run(0, 0.5, 0.80, 9, 1.0), Run(1, 0.5, 0.82, 9, 2.0)]
    text = table({Cell(name, "gat", recipe.load(name, "gat"), range(2)): runs for name in ("cora", "ppi")})
    assert "| gat | 81.0 ± 1.4 | 83.0 | 1.5 | 81.0 ± 1.4 | 96.5 | 1.5 |" in text
    assert datasets.load("ppi").caveat in text


def test_the_depth_table_has_a_row_per_depth():
    cells = depth.cells("demo", [1, 3], range(1))
    text = depth.table({cell: [Run(0, 0, cell.recipe.hops / 10 + cell.recipe.prior / 100, 1, 1)] for cell in cells})
    assert text.endswith("| 1 | 11.0 | 10.0 | 11.0 | 11.0 |\n| 3 | 31.0 | 30.0 | 31.0 | 31.0 |\n")


def test_search_resumes_and_never_reads_the_test_labels(tmp_path):
    demo = datasets.load("demo")
    blind = replace(demo, labels=demo.labels.copy())
    blind.labels[demo.test] = 99  # no such class, so any loss on them would raise
    search(blind, "pprgo", 1, tmp_path)
    search(blind, "mlp", 1, tmp_path)
    found = search(blind, "mlp", 2, tmp_path)
    assert "of 2 trials" in found
    assert recipe.Recipe.of(tomllib.loads(found)).lr == recipe.load("demo", "mlp").lr


@pytest.mark.parametrize("dataset", BENCHMARKS)
def test_a_search_starts_from_the_shipped_recipe(dataset):
    for model in MODELS:
        shipped, base = recipe.load(dataset, model), recipe.base_settings(dataset, model)
        trial = FixedTrial(first_guesses(shipped, dataset == "ppi")[0])
        assert recipe.Recipe.of(base | suggest(trial, model, base, dataset == "ppi")) == shipped


def test_a_step_changes_one_setting_and_stays_in_range():
    best = {"alpha": 0.4, "lr": 0.01}
    draws = [draw for step in STEPS if (draw := stepped(best, *step)) != best]
    assert draws == [{"alpha": 0.5, "lr": 0.01}, {"alpha": 0.25, "lr": 0.01}]


def test_one_lucky_check_does_not_decide_the_search():
    class Replay:
        def fit(self, seed):
            return Trained(None, [Check(0, 0, 0, score) for score in (0.1, 0.9, 0.2, 0.6, 0.6, 0.6)], None)

    assert sustained_score(Replay(), 0, checks=3) == pytest.approx(0.6)


@pytest.mark.parametrize("dataset", BENCHMARKS)
def test_every_cell_has_a_recipe(dataset):
    assert {path.name for path in (files("pprgat") / "recipes" / dataset).iterdir()} >= {f"{m}.toml" for m in MODELS}
