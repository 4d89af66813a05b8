import keras
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from backends.tf import PPRGAT, GraphDataset, Neighbors, PPRGATLayer
from pprcore import ppr_neighbors
from pprgat import datasets
from pprgat.research.experiment import Experiment
from pprgat.training import recipe

LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def functional():
    x, neighbors = keras.Input((5,)), Neighbors.inputs()
    hidden = PPRGATLayer(4, heads=2, dropout=0.1, activation="elu")(x, neighbors)
    return keras.Model((x, neighbors), PPRGATLayer(2, v2=True)(hidden, neighbors))


class Subclassed(keras.Model):
    def __init__(self, kernel="auto"):
        super().__init__()
        self.attention = PPRGATLayer(2, heads=2, concat=False, dropout=0.1, kernel=kernel)

    def call(self, inputs):
        return self.attention(*inputs)


@pytest.mark.parametrize(
    ("make", "xla"), [(functional, False), (lambda: Subclassed("portable"), True), (Subclassed, False)]
)
def test_three_nodes_and_then_five(x, make, xla):
    model = make()
    model.compile("adam", LOSS, jit_compile=xla)
    assert model.jit_compile == xla
    for nodes in (3, 5):
        ppr, labels = ppr_neighbors(sp.eye_array(nodes, k=1)), np.arange(nodes) % 2
        assert np.isfinite(model.fit(GraphDataset(x[:nodes], ppr, labels), verbose=0).history["loss"]).all()
        predicted = model.predict(GraphDataset(x[:nodes], ppr), verbose=0)
        assert predicted.shape == (nodes, 2)
        assert_allclose(predicted, model((x[:nodes], Neighbors.from_csr(ppr))), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "policy"),
    [({"repeat": 10}, "float32"), ({"layers": 2, "batch_size": 50, "shuffle": True, "repeat": 3}, "mixed_bfloat16")],
)
def test_fit_with_early_stopping_learns_and_reports_the_right_nodes(options, policy):
    data = datasets.load("demo")
    features, ppr, labels = sp.csr_array(data.features), ppr_neighbors(data.graph, k=16), data.labels.copy()
    labels[data.test] = -1  # the loss would refuse these
    train = GraphDataset(features, ppr, labels, data.train, **options)
    val = GraphDataset(features, ppr, labels, data.val, layers=options.get("layers"))
    model = PPRGAT(8, data.classes, heads=2, weight_decay=5e-4, dtype=policy)
    model.compile(keras.optimizers.Adam(0.03), LOSS, metrics=["accuracy"])
    stopping = keras.callbacks.EarlyStopping("val_accuracy", patience=2, restore_best_weights=True)
    history = model.fit(train, validation_data=val, epochs=30, callbacks=[stopping], verbose=0).history

    logits = model.predict(GraphDataset(features, ppr), verbose=0)
    accuracy = np.mean(logits[data.val].argmax(1) == labels[data.val])
    assert len(history["loss"]) < 30
    assert accuracy > 0.7
    assert model.evaluate(val, verbose=0)[1] == pytest.approx(accuracy, abs=0.01)
    assert max(history["val_accuracy"]) == pytest.approx(accuracy, abs=0.01)


def test_every_way_of_feeding_gives_the_same_rows(x, ppr):
    model, nodes = PPRGAT(3, 4, heads=2, dense_layers=1, skip=True, residual=True, v2=True), np.array([7, 2, 29, 11, 0])
    full = model((x, Neighbors.from_csr(ppr))).numpy()
    for features, options in ((x, {}), (sp.coo_array(x), {"layers": 2, "batch_size": 2})):
        predicted = model.predict(GraphDataset(features, ppr, nodes=nodes, **options), verbose=0)
        assert_allclose(predicted, full[nodes], atol=1e-5)
    ((masked,),) = GraphDataset(x, ppr, nodes=np.arange(30) < 3)
    assert_allclose(model(masked), full[:3], atol=1e-5)


def test_shuffled_batches_keep_their_labels_and_change_each_epoch(ppr):
    ids = np.arange(30)
    data = GraphDataset(ids[:, None], ppr, ids, ids[5:], layers=1, batch_size=10, shuffle=True, seed=0)
    orders = []
    for _ in range(2):
        batches = [data[index] for index in range(len(data))]
        assert all(np.array_equal(x[: len(labels), 0], labels) for (x, _), labels in batches)
        orders.append(np.concatenate([labels for _, labels in batches]).tolist())
        data.on_epoch_end()
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1]) == ids[5:].tolist()


def test_bad_input_names_its_cause(x, ppr):
    model, neighbors = PPRGAT(2, 2), Neighbors.from_csr(ppr)
    model((x, neighbors))
    for message, call in {
        "ppr must have shape": lambda: GraphDataset(np.vstack([x, x]), ppr),
        "SciPy matrix": lambda: GraphDataset(x, neighbors),
        "a row for each": lambda: GraphDataset(x, ppr, [0, 1], [0, 1]),
        "must be Boolean": lambda: GraphDataset(x, ppr, nodes=np.arange(30) % 2),
        "empty": lambda: GraphDataset(x, ppr, nodes=[]),
        "NaN": lambda: GraphDataset(x * np.nan, ppr),
        "needs layers": lambda: GraphDataset(x, ppr, batch_size=4),
        "need labels": lambda: GraphDataset(x, ppr, shuffle=True),
        "one argument": lambda: model(x, neighbors),
        "the model takes 2": lambda: model((x, [neighbors])),
        "out of range": lambda: model((x, neighbors, [-1])),
        r"shape \(nodes, 5\)": lambda: model((x[:, :3], neighbors)),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def trainer(data, model="pprgat", **settings):
    return Experiment(data, recipe.load("demo", model, overrides={"epochs": 30} | settings), "keras")


def test_the_trainer_repeats_and_never_reads_test_labels():
    data, other = datasets.load("demo"), datasets.load("demo")
    other.labels[other.test] = np.random.default_rng(0).permutation(other.labels[other.test])
    trainers = [trainer(version, averaging=0.9, anneal=True, lr=0.03) for version in (data, other)]
    first, second = (each.trainer.fit(3) for each in trainers)
    assert max(check.val_score for check in first.history) == trainers[0].score(first.model, data.val) > 0.7
    for one, another in zip(first.model.get_weights(), second.model.get_weights(), strict=True):
        assert_allclose(one, another, atol=1e-6)


@pytest.mark.parametrize(("model", "settings"), [("appnp", {}), ("pprgo", {}), ("pprgat", {"consistency": 1})])
def test_the_trainer_refuses_what_it_does_not_cover(model, settings):
    with pytest.raises(ValueError, match=r"Keras backend does not cover.*--backend torch"):
        trainer(datasets.load("demo"), model, **settings)
