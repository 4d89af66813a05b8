"""The Keras layer beside stock TensorFlow ops, plain and under XLA: ``python -m benchmarks.compare keras``.

Both have 64 inputs and the same weights, and the layer has its default settings. Needs PPRGAT_DATA.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import numpy as np
import scipy.sparse as sp
import tensorflow as tf

from backends.tf import Neighbors, PPRGATLayer
from pprcore import ppr_neighbors
from pprcore._helpers.sparse import row_of_entries
from pprcore.kernels.fused import PRIOR_FLOOR

from .. import graphs
from ..measure import Comparison, median_seconds

INPUTS = 64
Step = Callable[[], list[Any]]


def stock_attention(layer: PPRGATLayer, x: Any, rows: Any, columns: Any, scores: Any) -> Any:
    """The layer's equations as gathers and segment sums, with each entry's row worked out beforehand."""
    nodes, ppr, shape = x.shape[0], scores[:, None], (-1, layer.heads, layer.units)
    source = x @ layer.source_kernel
    source = tf.reshape(source + layer.source_bias if layer.v2 else source, shape)
    messages = tf.gather(source, columns)
    if layer.v2:
        target = tf.reshape(x @ layer.target_kernel + layer.target_bias, shape)
        mixed = tf.gather(target, rows) + messages + ppr[:, None] * layer.ppr_weight
        score = tf.reduce_sum(tf.nn.leaky_relu(mixed) * layer.att, -1)
    else:
        of_target, of_source = (tf.reduce_sum(source * layer.att[side], -1) for side in (0, 1))
        score = tf.nn.leaky_relu(tf.gather(of_target, rows) + tf.gather(of_source, columns) + ppr * layer.ppr_weight)
    score += tf.math.log(tf.maximum(ppr, PRIOR_FLOOR)) * (layer.beta_offset + 1)
    weights = tf.exp(score - tf.gather(tf.math.unsorted_segment_max(tf.stop_gradient(score), rows, nodes), rows))
    weights /= tf.gather(tf.math.unsorted_segment_sum(weights, rows, nodes), rows)
    out = tf.math.unsorted_segment_sum(messages * weights[..., None], rows, nodes)
    return tf.reshape(out, (nodes, layer.width)) + layer.bias


def keras_step(layer: Any, forward: Callable[..., Any], x: Any, grad: Any, *graph: Any, xla: bool = False) -> Step:
    """A call that gives the output and the gradients for x and the weights. An unused output would not be computed."""

    @tf.function(jit_compile=xla)
    def step(x: Any, grad: Any, *graph: Any) -> list[Any]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            out = forward(x, *graph)
        return [out, *tape.gradient(out, [x, *layer.trainable_weights], grad)]

    return partial(step, *tf.nest.map_structure(tf.convert_to_tensor, (x, grad, *graph)))


def compare(name: str, ppr: sp.csr_array, heads: int, units: int, v2: bool) -> Iterator[Comparison]:
    keras.utils.set_random_seed(0)
    x, grad = tf.random.normal((ppr.shape[0], INPUTS)), tf.random.normal((ppr.shape[0], heads * units))
    neighbors = tf.nest.map_structure(tf.constant, Neighbors.from_csr(ppr))
    entries = [tf.constant(array) for array in (row_of_entries(ppr.indptr), ppr.indices, ppr.data)]
    layer, inputs = PPRGATLayer(units, heads, v2=v2), (keras.Input((INPUTS,)), Neighbors.inputs())
    model, stock = keras.Model(inputs, layer(*inputs)), partial(stock_attention, layer)
    training = keras_step(layer, partial(layer, training=True), x, grad, neighbors)

    def inference(xla: bool, forward: Callable[..., Any], *graph: Any) -> Step:
        return partial(tf.function(lambda *arguments: [forward(*arguments)], jit_compile=xla), x, *graph)

    case = f"{name}, {'v2' if v2 else 'v1'}, {heads} × {units}"
    for peer, xla in (("TensorFlow ops", False), ("TensorFlow XLA", True)):
        stock_inference = inference(xla, stock, *entries)
        jobs: dict[str, tuple[Step, Step]] = {
            "forward and backward": (training, keras_step(layer, stock, x, grad, *entries, xla=xla)),
            "predict": (lambda: [model.predict_on_batch((x, neighbors))], stock_inference),
            # What an exported model runs: stock ops too, which also check the arrays and work out the rows.
            "portable inference": (inference(xla, layer, neighbors), stock_inference),
        }
        for job, (ours, theirs) in jobs.items():
            for found, expected in zip(ours()[:2], theirs()[:2], strict=True):
                # Rounding flips a few of the LeakyReLUs, so compare on average.
                if not np.abs(found - expected).mean() < 1e-4 * np.abs(expected).mean():
                    raise AssertionError(f"{job} disagrees with {peer} on {case}")
            yield Comparison(f"Keras layer, {job}", case, peer, median_seconds(ours, 0.3), median_seconds(theirs, 0.3))


def comparisons() -> Iterator[Comparison]:
    for name, shapes in (("pubmed", [(8, 8), (1, 7)]), ("cora", [(8, 8)])):
        ppr = ppr_neighbors(graphs.load(name))
        for heads, units in shapes:
            for v2 in (False, True):
                yield from compare(name.title(), ppr, heads, units, v2)
