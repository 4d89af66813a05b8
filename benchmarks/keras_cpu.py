"""Time and memory of the Keras layer and of training, on the CPU."""

import keras
import tensorflow as tf

from backends.tf import PPRGAT, GraphDataset, Neighbors, PPRGATLayer
from pprcore import ppr_neighbors
from pprgat import datasets
from pprgat.research.experiment import Experiment
from pprgat.training import recipe

from . import graphs
from .compare.keras import keras_step


class Layer:
    params = ((1, 8), (False, True), ("auto", "native"))
    param_names = ("heads", "v2", "kernel")

    def setup(self, heads: int, v2: bool, kernel: str) -> None:
        neighbors = tf.nest.map_structure(tf.constant, Neighbors.from_csr(ppr_neighbors(graphs.power_law(20_000))))
        x, layer = tf.random.normal((20_000, 64)), PPRGATLayer(8, heads, v2=v2, kernel=kernel)
        predict = tf.function(layer)
        self.predict = lambda: predict(x, neighbors)
        self.step = keras_step(layer, lambda *inputs: layer(*inputs, training=True), x, x[:, : 8 * heads], neighbors)
        layer.build(x.shape)

    def time_inference(self, *params: object) -> None:
        self.predict()

    def time_forward_and_backward(self, *params: object) -> None:
        self.step()

    def peakmem_forward_and_backward(self, *params: object) -> None:
        self.step()


class Training:
    """Both include tracing, which each new model needs."""

    params = ("demo", "cora")
    param_names = ("data set",)

    def setup(self, name: str) -> None:
        if name == "cora":
            graphs.load(name)  # skips without the data
        self.data = datasets.load(name)

    def time_100_epochs_of_the_command(self, name: str) -> None:
        Experiment(self.data, recipe.load(name, "pprgat", overrides={"epochs": 100, "patience": 100}), "keras").run(0)

    def time_100_steps_of_fit(self, name: str) -> None:
        data, model = self.data, PPRGAT(8, self.data.classes)
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        train = GraphDataset(data.features, ppr_neighbors(data.graph), data.labels, data.train, layers=2, repeat=10)
        model.fit(train, epochs=10, verbose=0)
