import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from processes import pprgat, python

from backends.common.schedule import best
from backends.torch.loading import cut_batch
from pprgat import datasets
from pprgat.names import BENCHMARKS, MODELS
from pprgat.research.experiment import Experiment
from pprgat.training import recipe

DEMO = datasets.load("demo")


def fit(dataset, model="pprgat", **settings):
    experiment = Experiment(dataset, recipe.load("demo", model, overrides=settings))
    return experiment, experiment.trainer.fit(0)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns_the_demo(model):
    run = Experiment(DEMO, recipe.load("demo", model, overrides={"epochs": 40, "scaling": "l2"})).run(seed=0)
    assert run.test_score > (0.3 if model == "mlp" else 0.6)


@pytest.mark.parametrize("settings", [{}, {"consistency": 1, "averaging": 0.9}])
def test_test_labels_play_no_part(settings):
    labels = DEMO.labels.copy()
    labels[DEMO.test] = np.random.default_rng(0).permutation(labels[DEMO.test])
    first, second = (fit(data, epochs=20, **settings)[1] for data in (DEMO, replace(DEMO, labels=labels)))
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("averaging", [0, 0.5])
def test_stops_early_and_restores_the_best_weights(averaging):
    experiment, (model, history, _) = fit(DEMO, "gat", patience=30, lr=0.05, averaging=averaging)
    assert history[-1].epoch < 1000
    assert history[-1].val_score < best(history).val_score == experiment.score(model, DEMO.val)


def test_inductive_training_never_sees_the_test_graph():
    random = np.random.default_rng(0)
    ids = np.repeat(np.arange(4), 50)
    graph = datasets.dataset.undirected(
        random.integers(50, size=(400, 2)) + 50 * np.repeat(np.arange(4), 100)[:, None], 200
    )
    features = random.standard_normal((200, 6), np.float32)
    splits = np.split(np.arange(200), [100, 150])
    data = datasets.Dataset("toy", graph, features, (features[:, :3] > 0).astype(np.uint8), 3, *splits, ids)
    hidden = replace(data, features=np.where(ids[:, None] == 3, np.nan, features))
    settings = recipe.load(
        "ppi", "pprgat", overrides={"hidden": 32, "heads": 2, "epochs": 40, "skip": True, "equalize": True}
    )
    (first, second) = (Experiment(d, settings).trainer.fit(0) for d in (data, hidden))
    torch.testing.assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
    assert best(first.history).val_score > 0.8


def test_the_lasso_switches_off_features_that_say_nothing():
    random = np.random.default_rng(0)
    features = random.standard_normal((len(DEMO.labels), 25), np.float32)
    features[:, :5] += 2 * np.eye(5, dtype=np.float32)[DEMO.labels]
    settings = {"scaling": "none", "input_dropout": 0, "weight_decay": 0, "epochs": 300, "anneal": True, "lr": 0.05}

    def noise_to_signal(lasso):
        model = fit(
            replace(DEMO, features=features), "mlp", attention_layers=1, lasso=lasso, validate_every=300, **settings
        )[1].model
        lengths = model.stages[0].layer.weight.norm(dim=1)
        return lengths[5:].median() / lengths[:5].median()

    assert noise_to_signal(0.1) < 0.02 < 0.1 < noise_to_signal(0)


@pytest.mark.parametrize("seed", [2007, 2008, 2011])  # these die if the lasso starts at once
def test_the_lasso_lets_a_narrow_network_start(data_folder, seed):
    narrow = recipe.load("pubmed", "gat", overrides={"lasso": 0.0037, "epochs": 400})
    assert Experiment(datasets.load("pubmed"), narrow).run(seed).val_score > 0.75


def test_attention_decay_leaves_the_priors_weighting():
    experiment, trained = fit(
        DEMO, attention_layers=1, attention_decay=100, lr=0.05, epochs=200, anneal=True, validate_every=200
    )
    batch = cut_batch(experiment.trainer.inputs, experiment.trainer.route, DEMO.val)
    (weights,) = trained.model.eval().attention(batch.x, batch.blocks)
    prior, targets = batch.blocks[0].scores.clamp(min=1e-4), batch.blocks[0].pairs()[0]
    expected = prior / torch.zeros(len(DEMO.val)).index_add(0, targets, prior)[targets]
    torch.testing.assert_close(weights[:, 0], expected, atol=0, rtol=0.02)


def test_cora_reaches_its_usual_accuracy(cora):
    assert Experiment(cora, recipe.load("cora", "pprgat")).run(seed=0).test_score > 0.81


@pytest.mark.parametrize("dataset", BENCHMARKS)
def test_shipped_recipes_keep_what_their_names_fix(dataset):
    for model, fixed in MODELS.items():
        assert recipe.load(dataset, model).model_dump(include=set(fixed)) == fixed


def test_json_is_one_object_and_flags_beat_the_file(tmp_path):
    (tmp_path / "mine.toml").write_text("epochs = 5\nk = 4\nhidden = 16\nheads = 2\n")
    options = "--recipe", tmp_path / "mine.toml", "--k", 8, "--set", "Skip=True", "--runs", 2, "--seed", 3
    summary = json.loads(pprgat("train", "demo", "--model", "pprgatv2-local", "--json", *options).stdout)
    assert [run["seed"] for run in summary["runs"]] == [3, 4]
    for name in ("val_score", "test_score", "seconds"):
        assert summary[name] == pytest.approx(np.mean([run[name] for run in summary["runs"]]))
    assert {"k": 8, "hidden": 16, "skip": True, "v2": True, "mode": "local"}.items() <= summary["recipe"].items()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["imdb"], "'cora'"),
        (["--model", "gcn"], "'pprgat-local'"),
        (["--set", "depth=3"], "depth is not a setting"),
        (["--set", "dropout=2"], "dropout = '2'"),
        (["--alpha", "7"], "alpha must be between"),
    ],
)
def test_bad_options_get_a_message_without_a_traceback(arguments, message):
    result = pprgat("train", *arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_missing_framework_names_its_extra():
    printed = python("""
        import sys
        sys.modules["torch"] = None
        try:
            import pprgat.training.torch_trainer
        except ImportError as error:
            print(error)
    """)
    assert '".[torch]"' in printed


def test_a_command_that_loads_triton_ends_without_its_leak_warnings():
    result = pprgat("train", "demo", "--epochs", "2", "--set", "optimizer=muon")  # Muon imports the compiler
    assert "test accuracy" in result.stdout
    assert "leaked" not in result.stderr
