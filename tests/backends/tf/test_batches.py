import keras
import numpy as np
import pytest
import tensorflow as tf
from planted import planted
from scipy.special import log_softmax

from backends.tf import PPRGAT, GraphDataset, LossOverTargets, Neighbors, PPRGATLayer
from pprcore import LazyNeighbors, ppr_neighbors
from pprgat import datasets
from pprgat.research.experiment import Experiment
from pprgat.training import recipe

GRAPH, X, Y = planted(100)


class Functional(LossOverTargets, keras.Model):
    pass


def functional():
    x, neighbors = keras.Input((6,)), Neighbors.inputs()
    return Functional((x, (neighbors,)), PPRGATLayer(3)(x, neighbors))


def ready_made():
    return PPRGAT(4, 3, attention_layers=1, input_dropout=0, attention_dropout=0)


@pytest.mark.parametrize("make", [ready_made, functional])
def test_the_reported_loss_is_the_mean_over_the_targets(tmp_path, make):
    np.save(tmp_path / "x.npy", X)
    model, nodes = make(), np.arange(41)
    logits = np.asarray(model((X, (Neighbors.from_csr(ppr_neighbors(GRAPH, "union")),))))
    expected = -log_softmax(logits, axis=1)[nodes, Y[nodes]].mean()
    features, ppr = np.load(tmp_path / "x.npy", mmap_mode="r"), LazyNeighbors(GRAPH, "union")
    data = GraphDataset(features, ppr, Y, nodes, layers=1, batch_size=20, workers=2)
    model.compile(keras.optimizers.SGD(0.0), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    assert model.evaluate(data, verbose=0) == pytest.approx(expected, rel=1e-5)
    assert model.fit(data, verbose=0).history["loss"] == pytest.approx([expected], rel=1e-5)


@pytest.mark.filterwarnings("ignore:.*jit_compile")
@pytest.mark.parametrize("make", [ready_made, functional])
@pytest.mark.parametrize("jit_compile", ["auto", True])
def test_batches_of_changing_shapes_are_not_each_compiled_where_there_is_a_gpu(monkeypatch, make, jit_compile):
    gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *kind: [gpu])
    model, other = make(), keras.Sequential([keras.layers.Dense(1)])
    for each in (model, other):
        each.compile("adam", "mse", jit_compile=jit_compile)
    assert other.jit_compile
    assert not model.jit_compile


def test_the_trainer_takes_a_batch_size():
    settings = {"epochs": 20, "batch_size": 20, "scaling": "l2", "k": 8}
    experiment = Experiment(datasets.load("demo"), recipe.load("demo", "pprgat", overrides=settings), "keras")
    assert len(experiment.trainer.validation) > 1
    assert experiment.run(0).test_score > 0.7
