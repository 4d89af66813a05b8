"""The fused CPU kernels as differentiable TensorFlow functions, and where they may run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from backends.tf import _compat, layouts
from pprcore._helpers.sparse import CsrArrays
from pprcore.kernels import fused as attention
from pprcore.kernels.fused import AttentionInputs


def in_xla() -> bool | None:
    return not tf.executing_eagerly() and _compat.in_xla()


def obstacles(data: Any) -> dict[str, bool | None]:
    """Each reason not to use a Python callback, and whether it holds here; None if TensorFlow does not say."""
    return {
        "XLA cannot compile it": in_xla(),
        "a SavedModel cannot hold it": not tf.executing_eagerly() and _compat.is_exporting(),
        "it does not run under tf.distribute": tf.distribute.has_strategy(),
        "it gives no gradient for PPR scores or sparse features": _compat.is_watched(data),
    }


def is_safe_default(training: bool | None) -> bool:
    """Whether this is a training step, or an eager call, `predict` or `evaluate` with no tape open.

    Any other ``tf.function`` may be saved after it was traced, and any other tape may want second derivatives.
    """
    taped = _compat.has_open_tape()
    if taped is not False:
        return bool(taped and training)
    return tf.executing_eagerly() or _compat.is_keras_step(tf.compat.v1.get_default_graph().name)


def on_cpu(tensor: Any) -> bool:
    """A graph's tensor has no device until it runs, and then goes to an accelerator if there is one."""
    placed = tf.DeviceSpec.from_string(tensor.device).device_type
    return placed == "CPU" if placed else all(d.device_type == "CPU" for d in tf.config.get_visible_devices())


def attend(
    neighbors: Mapping[str, Any], inputs: AttentionInputs[Any], negative_slope: float, dropout: float, seed: Any
) -> Any:
    """``pprcore.kernels.fused.forward``. `seed` is the pair of integers that a ``SeedGenerator`` gives."""
    given = {name: tensor for name, tensor in inputs._asdict().items() if tensor is not None}
    # Through 64 bits, so that an index too large for 32 stays out of range.
    indices = neighbors["indices"]
    if indices.dtype != tf.int32:
        indices = tf.cast(tf.clip_by_value(tf.cast(indices, tf.int64), -1, tf.int32.max), tf.int32)
    constants = [tf.cast(neighbors["indptr"], tf.int64), indices, tf.cast(neighbors["scores"], tf.float32), seed]

    def unpack(arrays: Sequence[Any]) -> tuple[CsrArrays, AttentionInputs[Any], tuple[float, float, int]]:
        named = {"target": None} | dict(zip(given, arrays[4:], strict=True))
        high, low = map(int, arrays[3])
        return CsrArrays(*arrays[:3]), AttentionInputs(**named), (negative_slope, dropout, (high << 32) + low)

    def forward(*arrays: Any) -> list[Any]:
        csr, values, options = unpack(arrays)
        return [attention.forward(csr, values, *options, run=_run)[0]]

    def backward(grad: Any, *arrays: Any) -> list[Any]:
        csr, values, options = unpack(arrays)
        transposed = layouts.transposed(*csr, np.array([len(grad), len(values.source)]))
        return [g for g in attention.backward(csr, transposed, values, grad, *options, run=_run) if g is not None]

    offsets = neighbors["indptr"].shape[0]
    shape = None if offsets is None else offsets - 1, *inputs.source.shape[1:]
    return _differentiable(forward, backward, constants, list(given.values()), shape)


def sparse_product(matrix: tf.SparseTensor, dense: Any) -> Any:
    """``matrix @ dense`` in float32, with a gradient for `dense`."""

    def product(axis: int, pairs: Any, values: Any, shape: Any, factor: Any) -> list[Any]:
        if shape[1 - axis] != len(factor):
            raise ValueError(f"x has {shape[1]} features, but the layer was built for {len(factor)}")
        csr = layouts.compressed(pairs, shape, np.array([axis])).filled(values)
        return [attention.sparse_product(csr, factor, run=_run)]

    return _differentiable(
        lambda *arrays: product(0, *arrays),
        lambda grad, pairs, values, shape, _: product(1, pairs, values, shape, grad),
        [matrix.indices, tf.cast(matrix.values, tf.float32), matrix.dense_shape],
        [tf.cast(dense, tf.float32)],
        (matrix.shape[0], dense.shape[1]),
    )


def _run(call: Any) -> None:
    attention.run_on_threads(call, tf.config.threading.get_intra_op_parallelism_threads() or None)


def _call(function: Callable[..., list[Any]], tensors: Sequence[Any], shapes: Sequence[Any]) -> list[Any]:
    """Run a NumPy function that returns float32 arrays of these shapes."""
    if tf.executing_eagerly():  # no copy of the inputs, and errors keep their type
        return [tf.convert_to_tensor(array) for array in function(*(np.asarray(memoryview(t)) for t in tensors))]
    results = tf.numpy_function(function, tensors, [tf.float32] * len(shapes), stateful=False)
    results = tf.nest.flatten(results)
    for result, shape in zip(results, shapes, strict=True):
        result.set_shape(shape)
    return results


def _differentiable(
    forward: Callable[..., list[Any]],
    backward: Callable[..., list[Any]],
    constants: list[Any],
    inputs: list[Any],
    shape: Sequence[int | None],
) -> Any:
    """``forward(*constants, *inputs)``, whose gradients for `inputs` are ``backward(grad, *constants, *inputs)``."""

    def refuse(*arrays: Any) -> list[Any]:
        raise ValueError("the native kernel has no second derivatives; use kernel='portable'")

    # A callback's missing gradient would count as zero. This one fails instead, and only if it is run.
    @tf.custom_gradient
    def gradients(grad: Any, *tensors: Any) -> Any:
        shapes = [tensor.shape for tensor in tensors]
        found = _call(backward, [grad, *constants, *tensors], shapes)
        return found, lambda *grads: _call(refuse, [g for g in grads if g is not None], [grad.shape, *shapes])

    @tf.custom_gradient
    def function(*tensors: Any) -> Any:
        (out,) = _call(forward, [*constants, *tensors], [shape])
        return out, lambda grad: gradients(tf.convert_to_tensor(grad), *tensors)

    # The search for variables that custom_gradient makes must stop at its own arguments.
    constants = [tf.stop_gradient(tensor) for tensor in constants]
    return function(*inputs)
