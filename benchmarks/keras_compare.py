"""The Keras layer beside stock TensorFlow ops and the torch layer: ``python -m benchmarks.keras_compare``.

One training forward and backward pass, with 64 inputs and 8 heads of 8 channels. Real graphs need PPRGAT_DATA.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from backends.tf import Neighbors, PPRGATLayer
from backends.tf.weights import to_arrays
from pprcore import ppr_neighbors
from pprcore.attention import PRIOR_FLOOR
from pprcore.sparse import row_of_entries

from . import graphs
from .measure import median_seconds


def stock_attention(layer: PPRGATLayer, x: Any, rows: Any, columns: Any, scores: Any) -> Any:
    """The layer's equations as gathers and segment sums, with each entry's row worked out beforehand."""
    nodes, ppr = x.shape[0], scores[:, None]
    source = x @ layer.source_kernel
    source = tf.reshape(source + layer.source_bias if layer.v2 else source, (nodes, 8, 8))
    messages = tf.gather(source, columns)
    if layer.v2:
        target = tf.reshape(x @ layer.target_kernel + layer.target_bias, (nodes, 8, 8))
        mixed = tf.gather(target, rows) + messages + ppr[:, None] * layer.ppr_weight
        score = tf.reduce_sum(tf.nn.leaky_relu(mixed) * layer.att, -1)
    else:
        of_target, of_source = (tf.reduce_sum(source * layer.att[side], -1) for side in (0, 1))
        score = tf.nn.leaky_relu(tf.gather(of_target, rows) + tf.gather(of_source, columns) + ppr * layer.ppr_weight)
    score += tf.math.log(tf.maximum(ppr, PRIOR_FLOOR)) * (layer.beta_offset + 1)
    weights = tf.exp(score - tf.gather(tf.math.unsorted_segment_max(tf.stop_gradient(score), rows, nodes), rows))
    weights /= tf.gather(tf.math.unsorted_segment_sum(weights, rows, nodes), rows)
    out = tf.math.unsorted_segment_sum(messages * weights[..., None], rows, nodes)
    return tf.reshape(out, (nodes, 64)) + layer.bias


def keras_step(layer: Any, forward: Callable[..., Any], x: Any, grad: Any, *graph: Any, xla: bool = False) -> Any:
    """A call that gives the gradients for x and for the weights."""

    @tf.function(jit_compile=xla)
    def step(x: Any, grad: Any, *graph: Any) -> list[Any]:
        with tf.GradientTape() as tape:
            tape.watch(x)
            out = forward(x, *graph)
        return tape.gradient(out, [x, *layer.trainable_weights], grad)

    tensors = tf.nest.map_structure(tf.convert_to_tensor, (x, grad, *graph))
    return lambda: step(*tensors)


def torch_step(layer: PPRGATLayer, x: Any, grad: Any, ppr: Any) -> Callable[[], Any]:
    import torch

    import backends.torch
    from backends.torch.weights import load_arrays

    twin = backends.torch.PPRGATLayer(64, 8, heads=8, v2=layer.v2)
    load_arrays(twin, to_arrays(layer))
    neighbors, x, grad = backends.torch.Neighbors.from_csr(ppr), torch.tensor(x, requires_grad=True), torch.tensor(grad)
    return lambda: torch.autograd.grad(twin(x, neighbors), [x, *twin.parameters()], grad)


def compare(name: str, v2: bool) -> None:
    ppr = ppr_neighbors(graphs.load(name))
    x, grad = np.random.default_rng(0).standard_normal((2, ppr.shape[0], 64), np.float32)
    layer = PPRGATLayer(8, heads=8, v2=v2)
    layer.build(x.shape)
    entries = row_of_entries(ppr.indptr), ppr.indices, ppr.data
    steps = [
        keras_step(layer, lambda *inputs: layer(*inputs, training=True), x, grad, Neighbors.from_csr(ppr)),
        torch_step(layer, x, grad, ppr),
        *(
            keras_step(layer, lambda *a: stock_attention(layer, *a), x, grad, *entries, xla=xla)
            for xla in (False, True)
        ),
    ]
    expected = steps[0]()[0]
    for step in steps[1:]:  # also the warm-up
        # Rounding flips a few of the LeakyReLUs, so compare on average.
        assert np.abs(np.asarray(step()[0]) - expected).mean() < 1e-4 * np.abs(expected).mean()
    ours, torch, stock, xla = map(median_seconds, steps)
    print(
        f"| {name} | {'v2' if v2 else 'v1'} | {ours * 1e3:.1f} | {stock * 1e3:.0f} ({stock / ours:.1f}×) "
        f"| {xla * 1e3:.0f} ({xla / ours:.1f}×) | {torch * 1e3:.1f} | {ours / torch:.2f} |"
    )


def main(names: list[str]) -> None:
    print("| Graph | Score | Keras layer, ms | Stock ops, ms | With XLA, ms | torch layer, ms | Keras / torch |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in names or ["pubmed"]:
        for v2 in (False, True):
            compare(name, v2)


if __name__ == "__main__":
    main(sys.argv[1:])
