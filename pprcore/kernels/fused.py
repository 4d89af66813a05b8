"""Fused CPU attention on float32 NumPy arrays, shared by both backends.

For H heads of C channels, n nodes and m targets (the first m nodes):

==============  ==========================  ========================
                v1                          v2
==============  ==========================  ========================
``source``      Wh, (n, H, C)               W_src h, (n, H, C)
``target``      None                        W_dst h, (m, H, C)
``att``         a_dst and a_src, (2, H, C)  a, (1, H, C)
``ppr_weight``  a_ppr, (H,)                 w_ppr, (H, C)
``beta``        β, (H,); 0 is no prior      the same
``edge_terms``  None, or (entries, H)       None, or (entries, H, C)
==============  ==========================  ========================

The edge terms are added before the LeakyReLU. The fused kernels take only v1's.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pprcore import kernels
from pprcore._helpers import checks
from pprcore._helpers.sparse import CsrArrays
from pprcore._helpers.threads import shared_pool, worker_count
from pprcore.neighbors.grouping import group_by_row

if TYPE_CHECKING:
    from pprcore.kernels.attention import KernelCall

#: The prior is β log max(Π_ij, PRIOR_FLOOR). Saved models depend on this value.
PRIOR_FLOOR = 1e-4
KERNELS = ("auto", "native", "triton", "portable")

Array = NDArray[np.float32]
#: Makes some threads call ``call.work()`` and returns when they have.
Runner = Callable[["KernelCall"], None]


class AttentionInputs[T](NamedTuple):
    """The differentiable inputs, or their gradients."""

    source: T
    target: T | None
    att: T
    ppr_weight: T
    beta: T
    edge_terms: T | None = None


def run_on_threads(call: "KernelCall", workers: int | None = None) -> None:
    helpers = [shared_pool().submit(call.work) for _ in range(min(worker_count(workers), call.chunks) - 1)]
    call.work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


def forward(
    neighbors: CsrArrays,
    inputs: AttentionInputs[Array],
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    seed: int = 0,
    return_attention: bool = False,
    run: Runner = run_on_threads,
) -> tuple[Array, Array | None]:
    """The output (m, H, C) and, on request, the attention (entries, H) before dropout."""
    call = _attention_call(neighbors, inputs, negative_slope, dropout, seed)
    _, heads, channels = inputs.source.shape
    out = _empty((len(neighbors.indptr) - 1, heads, channels))
    attention = np.empty((len(neighbors.indices), heads), np.float32) if return_attention else None
    call.forward(out, attention)
    run(call)
    call.finish()
    return out, attention


def backward(
    neighbors: CsrArrays,
    transposed: CsrArrays,
    inputs: AttentionInputs[Array],
    grad_out: Array,
    negative_slope: float = 0.2,
    dropout: float = 0.0,
    seed: int = 0,
    run: Runner = run_on_threads,
) -> AttentionInputs[Array]:
    """The gradients of `forward` under the same seed. `transposed` is ``neighbors.transposed(n)``."""
    call = _attention_call(neighbors, inputs, negative_slope, dropout, seed)
    _check_shape("grad_out", grad_out, (len(neighbors.indptr) - 1, *inputs.source.shape[1:]))
    grads: Any = [None if array is None else _empty(array.shape) for array in inputs]
    edge_terms = inputs.edge_terms
    if edge_terms is not None:
        checks.in_range("neighbors", neighbors.indices, len(inputs.source))
        edge_terms = edge_terms.take(group_by_row(neighbors.indices, len(inputs.source))[1], axis=0)
    call.backward(transposed, edge_terms, np.ascontiguousarray(grad_out), *grads)
    run(call)
    call.finish()
    return AttentionInputs(*grads)


def dropout_factors(neighbors: CsrArrays, nodes: int, heads: int, dropout: float, seed: int) -> Array:
    """What `forward` multiplies the attention by, (entries, H), for other code to reproduce it."""
    source, per_head = np.zeros((nodes, heads, 1), np.float32), np.zeros(heads, np.float32)
    inputs = AttentionInputs(source, None, np.zeros((2, heads, 1), np.float32), per_head, per_head)
    call = _attention_call(neighbors, inputs, 0, dropout, seed)
    factors = np.empty((len(neighbors.indices), heads), np.float32)
    call.forward(np.empty_like(source), factors, wants_factors=True)
    run_on_threads(call)
    call.finish()
    return factors


def sparse_product(
    matrix: CsrArrays,
    dense: Array,
    dropout: float = 0.0,
    seed: int = 0,
    transposed: bool = False,
    run: Runner = run_on_threads,
) -> Array:
    """``matrix @ dense``, with dropout on the matrix's entries.

    With `transposed`, the matrix is the transpose of one used under the same seed, and loses the
    same entries: that is the gradient.
    """
    if dense.ndim != 2 or not dense.shape[1]:
        raise ValueError(f"dense must be a matrix with at least one column, not of shape {dense.shape}")
    call = _prepared_call(matrix, dense[:, None], dropout, seed)
    out = _empty((len(matrix.indptr) - 1, dense.shape[1]))
    call.product(out, transposed)
    run(call)
    call.finish()
    return out


def drop(values: Array, rate: float, seed: int) -> Array:
    """Dropout of a dense array. The same call on the output's gradient gives the input's."""
    out = _empty(values.shape)
    kernels.attention.drop(values.ravel(), out.reshape(-1), checks.number("dropout", rate, 0, 1), _mixed(seed))
    return out


def _empty(shape: tuple[int, ...]) -> Array:
    """A large array starts on a cache line. TensorFlow copies any other, and our kernels read it more slowly."""
    size = math.prod(shape)
    if size < 2**14:
        return np.empty(shape, np.float32)
    memory = np.empty(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


def _mixed(seed: int) -> int:
    """Spread seeds over 32 bits, since the kernel's counters are linear in the seed."""
    seed = (seed + 1) * 0x9E3779B97F4A7C15 % 2**64
    return (seed ^ seed >> 31) * 0xBF58476D1CE4E5B9 % 2**64 >> 32


def _prepared_call(matrix: CsrArrays, source: Array, dropout: float, seed: int) -> "KernelCall":
    dropout = checks.number("dropout", dropout, 0, 1)
    return kernels.attention.KernelCall(matrix, np.ascontiguousarray(source), dropout, _mixed(seed))


def _attention_call(
    neighbors: CsrArrays, inputs: AttentionInputs[Array], negative_slope: float, dropout: float, seed: int
) -> "KernelCall":
    if inputs.source.ndim != 3 or 0 in inputs.source.shape[1:]:
        raise ValueError(f"source must have shape (nodes, heads, channels), not {inputs.source.shape}")
    nodes, heads, channels = inputs.source.shape
    targets, v2 = len(neighbors.indptr) - 1, inputs.target is not None
    if targets > nodes:
        raise ValueError(f"neighbors has {targets} targets, but there are only {nodes} nodes")
    if inputs.target is not None:
        _check_shape("target", inputs.target, (targets, heads, channels))
    _check_shape("att", inputs.att, (1 if v2 else 2, heads, channels))
    _check_shape("ppr_weight", inputs.ppr_weight, (heads, channels) if v2 else (heads,))
    _check_shape("beta", inputs.beta, (heads,))
    if inputs.edge_terms is not None:
        if v2:
            raise ValueError("the native kernel takes edge_terms for v1 only")
        _check_shape("edge_terms", inputs.edge_terms, (len(neighbors.indices), heads))
    call = _prepared_call(neighbors, inputs.source, dropout, seed)
    target, att, ppr_weight, beta, edge_terms = _contiguous(inputs[1:])
    call.scoring(target, att, ppr_weight, beta, edge_terms, negative_slope, PRIOR_FLOOR)
    return call


def _contiguous(arrays: Sequence[Array | None]) -> list[Any]:
    return [None if array is None else np.ascontiguousarray(array) for array in arrays]


def _check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
