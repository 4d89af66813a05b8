"""Attention and products with sparse features, each sent to the kernel that is safe where it is called."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import scipy.sparse as sp
from keras import ops

from backends.tf import portable
from pprcore._helpers import checks
from pprcore._helpers.sparse import row_of_entries
from pprcore.kernels.fused import AttentionInputs
from pprcore.neighbors import checked_arrays

ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
if ON_TENSORFLOW:
    import tensorflow as tf

    from backends.tf import native

KERNELS = ("auto", "native", "portable")


def takes_native(kernel: str, training: bool | None, dense: Any, data: Any) -> bool:
    """Whether to use the fused kernel, which is a Python callback and has no gradient for `data`."""
    if kernel == "portable":
        return False
    if kernel == "auto" and not (ON_TENSORFLOW and native.is_safe_default(training) and native.on_cpu(dense)):
        return False
    obstacles = native.obstacles(data) if ON_TENSORFLOW else {"it needs Keras's TensorFlow backend": True}
    obstacles["it computes in float32"] = dense.dtype == "float64"
    for obstacle, holds in obstacles.items():
        if holds and kernel == "native":
            raise ValueError(f"kernel='native' cannot be used here, since {obstacle}; use kernel='auto'")
    return all(holds is False for holds in obstacles.values())


def suits_jit(kernel: str) -> bool:
    """XLA cannot run the fused kernel, and compiles each mini-batch anew, since no two have the same shapes."""
    return kernel == "portable" or not ON_TENSORFLOW


def attend(
    neighbors: Mapping[str, Any],
    inputs: AttentionInputs[Any],
    negative_slope: float,
    dropout: float,
    seeds: Any,
    return_attention: bool,
    fused: bool,
) -> tuple[Any, Any]:
    """The output (targets, heads, channels) and the attention. `seeds` is needed only for dropout."""
    source, attention = inputs.source, None
    # The kernel has no gradient for the attention, and cannot tell that indices were rounded on their way to it.
    if return_attention or not fused or keras.backend.is_float_dtype(ops.dtype(neighbors["indptr"])):
        entries = portable.entries_of(neighbors, ops.shape(source)[0], ops.dtype(source), _insist)
        if inputs.edge_terms is not None:  # a single row would be broadcast
            _insist(
                ops.shape(inputs.edge_terms)[0] == ops.shape(entries.rows)[0], "edge_attr needs a row per PPR entry"
            )
        weights, totals = portable.softmax_terms(entries, inputs, negative_slope)
        attention = portable.attention(entries, weights, totals) if return_attention else None
    if fused:
        seed = seeds.next() if dropout else tf.constant([0, 0])
        return native.attend(neighbors, inputs, negative_slope, dropout, seed), attention
    weights = keras.random.dropout(weights, dropout, seed=seeds) if dropout else weights
    return portable.weighted_mean(entries, source, weights, totals), attention


def _insist(condition: Any, message: str) -> None:
    """Raise now, or when the graph runs. XLA and JAX's compiled code can do neither."""
    if ON_TENSORFLOW and not tf.executing_eagerly():
        if not native.in_xla():
            tf.debugging.Assert(condition, [message])
        return
    try:
        holds = bool(condition)
    except TypeError:  # JAX is tracing
        return
    if not holds:
        raise ValueError(message)


def is_sparse(x: Any) -> bool:
    return ON_TENSORFLOW and isinstance(x, tf.SparseTensor)


def from_scipy(x: Any) -> Any:
    """A SciPy matrix as a ``tf.SparseTensor``, or dense on other backends. Anything else is returned as it is."""
    if not sp.issparse(x):
        return x
    indptr, indices, values = checked_arrays("x", x)
    if ON_TENSORFLOW:
        return tf.SparseTensor(np.stack([row_of_entries(indptr), indices], 1, dtype=np.int64), values, x.shape)
    checks.fits_memory(4 * x.shape[0] * x.shape[1], "x, which only the TensorFlow backend keeps sparse,")
    return x.astype(np.float32).toarray()


def first_rows(x: Any, rows: Any) -> Any:
    """A slice's gradient is a full-size copy, so take none when all rows are known to be wanted."""
    return x if rows is None or (isinstance(rows, int) and rows == x.shape[0]) else x[:rows]


def project(x: Any, weight: Any, dtype: str, kernel: str, training: bool | None, rows: Any = None) -> Any:
    """The first `rows` rows of ``x @ weight`` in `dtype`, for dense or sparse x."""
    weight = ops.cast(weight, dtype)
    if not is_sparse(x):
        return ops.matmul(ops.cast(first_rows(x, rows), dtype), weight)
    if takes_native(kernel, training, weight, x.values):
        out = native.sparse_product(x, weight)
    else:  # long sums in half precision would lose the small terms
        weight = ops.cast(weight, at_least_float32(dtype))
        if native.in_xla() is not False:
            weight = tf.reshape(weight, weight.shape)  # makes the gather's gradient dense
            terms = tf.gather(weight, x.indices[:, 1]) * tf.cast(x.values, weight.dtype)[:, None]
            out = tf.math.unsorted_segment_sum(terms, x.indices[:, 0], x.dense_shape[0])
        else:
            out = tf.sparse.sparse_dense_matmul(tf.cast(x, weight.dtype), weight)
    return ops.cast(first_rows(out, rows), dtype)


def drop(x: Any, rate: float, seeds: Any) -> Any:
    """Dropout that keeps sparse features sparse."""
    if is_sparse(x):
        return x.with_values(drop(x.values, rate, seeds))
    return keras.random.dropout(
        x if keras.backend.is_float_dtype(x.dtype) else ops.cast(x, "float32"), rate, seed=seeds
    )


def at_least_float32(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


def rows_at(x: Any, nodes: Any) -> Any:
    """``x[nodes]``. An index out of range raises or, in compiled code, gives a row of NaN."""
    if len(nodes.shape) != 1 or not keras.backend.is_int_dtype(nodes.dtype):
        raise TypeError("nodes must be a flat array of indices; for a mask, pass numpy.flatnonzero(mask)")
    inside = (nodes >= 0) & (nodes < ops.cast(ops.shape(x)[0], nodes.dtype))
    _insist(ops.all(inside), "nodes holds an index that is out of range")
    return ops.where(inside[:, None], ops.take(x, ops.where(inside, nodes, 0), axis=0), float("nan"))
