"""Time and memory of the Keras layer and of training on TensorFlow. Skipped without a GPU, and not yet run on one."""

import math
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import gpu


class _KerasStep:
    params = (gpu.SIZES[:1], (False, True))
    param_names = ("nodes", "v2")
    timeout = 600

    def setup(self, nodes: int, v2: bool) -> None:
        if find_spec("tensorflow") is None:
            raise NotImplementedError("needs TensorFlow")
        import tensorflow as tf

        if not (gpu.REHEARSAL or tf.config.list_physical_devices("GPU")):
            raise NotImplementedError("needs a GPU")
        from backends.tf import Neighbors

        self.tf = tf
        x = np.random.default_rng(0).standard_normal((nodes, gpu.INPUTS), np.float32)
        self.step = self.make_step(tf.constant(x), Neighbors.from_csr(gpu.top_32(nodes)), v2)
        self.time_step()

    def make_step(self, x: Any, neighbors: Any, v2: bool) -> gpu.Step:
        raise NotImplementedError

    def time_step(self, *_: Any) -> None:
        self.step()
        self.tf.test.experimental.sync_devices()

    def track_extra_peak_megabytes(self, *_: Any) -> float:
        if gpu.REHEARSAL:
            return math.nan
        memory = self.tf.config.experimental
        memory.reset_memory_stats("GPU:0")
        before = memory.get_memory_info("GPU:0")["current"]
        self.time_step()
        return (memory.get_memory_info("GPU:0")["peak"] - before) / 1e6

    track_extra_peak_megabytes.unit = "MB"


class Layer(_KerasStep):
    """A forward and a backward pass, compiled by XLA."""

    def make_step(self, x: Any, neighbors: Any, v2: bool) -> gpu.Step:
        from backends.tf import PPRGATLayer

        layer = PPRGATLayer(gpu.CHANNELS, gpu.HEADS, v2=v2)
        layer.build(x.shape)

        @self.tf.function(jit_compile=True)
        def step(x: Any, neighbors: Any) -> Any:
            with self.tf.GradientTape() as tape:
                tape.watch(x)
                loss = self.tf.nn.l2_loss(layer(x, neighbors, training=True))
            return tape.gradient(loss, [x, *layer.trainable_weights])

        return lambda: step(x, neighbors)


class Training(_KerasStep):
    """One Adam step of the default model."""

    def make_step(self, x: Any, neighbors: Any, v2: bool) -> gpu.Step:
        import keras

        from backends.tf import PPRGAT

        model = PPRGAT(gpu.CHANNELS, gpu.CLASSES, v2=v2)
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        labels = self.tf.range(len(x)) % gpu.CLASSES
        return lambda: model.train_on_batch((x, neighbors), labels)
