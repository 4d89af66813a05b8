"""The fused kernels as ``torch.library`` custom ops, with their shapes and derivatives.

Call them through `call`, which skips the dispatcher where nothing is tracing.
`route` names the kernel. It cannot be called ``kernel``, which clashes with an argument inside Inductor.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from backends.torch import _compat, hashing, portable
from backends.torch.sparse import cached_transpose, entry_rows, transposed
from backends.torch.threads import run
from pprcore._helpers.extras import require
from pprcore._helpers.sparse import CsrArrays
from pprcore.kernels import fused as native
from pprcore.kernels.fused import AttentionInputs

_shortcuts: dict[Any, Callable[..., Any]] = {}


def call(op: Any, *arguments: Any) -> Any:
    """``op(*arguments)``. On a small batch, the dispatcher would take longer than the kernel."""
    if arguments[0].is_cpu and is_untraced(*arguments):
        op = _shortcuts.get(op, op)
    return op(*arguments)


def is_untraced(*arguments: Any) -> bool:
    """Whether no compiler, mode, transform or tensor subclass needs to see the ops on these arguments."""
    return not (
        torch.compiler.is_compiling()
        or _compat.may_have_dispatch_mode()
        or _compat.is_transforming() is not False
        or _compat.is_jit_tracing()
        or any(isinstance(each, Tensor) and type(each) not in (Tensor, torch.nn.Parameter) for each in arguments)
    )


def _custom_op(function: Callable[..., Any]) -> Any:
    op = torch.library.custom_op(f"pprgat::{function.__name__}", function, mutates_args=())
    _shortcuts[op] = function
    return op


def _differentiate(op: Any, save: Callable[..., None], gradients: Callable[..., Sequence[Tensor | None]]) -> None:
    """Give the op and its shortcut one derivative. `gradients` covers the leading arguments."""
    function = _shortcuts[op]

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        found = gradients(ctx, *grads)
        rest = ctx.needs_input_grad[len(found) :]
        return *found, *([None] * len(needs) if isinstance(needs, list) else None for needs in rest)

    def forward(ctx: Any, *arguments: Any) -> Any:
        output = function(*arguments)
        save(ctx, arguments, output)
        return output

    op.register_autograd(backward, setup_context=save)
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    _shortcuts[op] = type(function.__name__.title(), (torch.autograd.Function,), methods).apply  # type: ignore[attr-defined]


def new_seed(dropout: float, device: torch.device | str = "cpu") -> Tensor | None:
    """Drawn by torch, so that ``torch.manual_seed``, checkpointing, compilation and CUDA graphs all see it."""
    return torch.randint(2**62, (), device=device) if dropout else None


def _triton() -> ModuleType:
    require("triton", extra="triton")
    from backends.torch import triton_kernels  # slow to import, and of no use without a GPU

    return triton_kernels


def _arrays(tensors: Sequence[Tensor | None]) -> list[Any]:
    return [None if tensor is None else tensor.contiguous().numpy(force=True) for tensor in tensors]


def _csr(tensors: Sequence[Tensor]) -> CsrArrays:
    return CsrArrays(*_arrays(tensors))


def _number(seed: Tensor | None) -> int:
    return 0 if seed is None else int(seed)


@_custom_op
def transpose(matrix: list[Tensor], columns: int, grad: Tensor) -> list[Tensor]:
    """For compiled code, which may overwrite the result, and on a GPU may replay the op with another matrix.

    `grad` is not read. It stops the compiler from moving the op into the forward pass.
    """
    if matrix[0].is_cpu:
        return [part.clone() for part in cached_transpose(matrix, columns)]
    return transposed(matrix, columns)


@transpose.register_fake
def _transpose_shapes(matrix: list[Tensor], columns: int, grad: Tensor) -> list[Tensor]:
    return [matrix[0].new_empty(columns + 1), *map(torch.empty_like, matrix[1:])]


def _transpose_of(matrix: list[Tensor], columns: int, grad: Tensor) -> list[Tensor]:
    return cached_transpose(matrix, columns) if is_untraced(*matrix) else transpose(matrix, columns, grad.detach())


@_custom_op
def attend(
    source: Tensor,
    target: Tensor | None,
    att: Tensor,
    ppr_weight: Tensor,
    beta: Tensor,
    edge_terms: Tensor | None,
    neighbors: list[Tensor],
    seed: Tensor | None,
    negative_slope: float,
    dropout: float,
    return_attention: bool,
    route: str = "native",
) -> tuple[Tensor, Tensor]:
    """See ``pprcore.kernels.fused.forward``. Unless it is asked for, the attention has no rows."""
    if route == "triton":
        tensors = AttentionInputs(source, target, att, ppr_weight, beta, edge_terms)
        return _triton().attend(neighbors, tensors, seed, negative_slope, dropout, return_attention)
    inputs = AttentionInputs(*_arrays((source, target, att, ppr_weight, beta, edge_terms)))
    out, attention = native.forward(
        _csr(neighbors), inputs, negative_slope, dropout, _number(seed), return_attention, run
    )
    no_rows = source.new_empty(0, source.shape[1])
    return torch.from_numpy(out), no_rows if attention is None else torch.from_numpy(attention)


@attend.register_fake
def _attend_shapes(source: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    (indptr, indices, _), return_attention = others[5], others[9]
    entries = indices.shape[0] if return_attention else 0
    out = source.new_empty(indptr.shape[0] - 1, *source.shape[1:], dtype=torch.float32)
    return out, out.new_empty(entries, source.shape[1])


@_custom_op
def attend_backward(
    source: Tensor,
    target: Tensor | None,
    att: Tensor,
    ppr_weight: Tensor,
    beta: Tensor,
    edge_terms: Tensor | None,
    neighbors: list[Tensor],
    transposed_neighbors: list[Tensor],
    seed: Tensor | None,
    negative_slope: float,
    dropout: float,
    grad_out: Tensor,
    route: str = "native",
) -> list[Tensor]:
    """The gradients of those of the first six arguments that are not None."""
    if route == "triton":
        tensors = AttentionInputs(source, target, att, ppr_weight, beta, edge_terms)
        found = _triton().attend_backward(
            neighbors, transposed_neighbors, tensors, grad_out, seed, negative_slope, dropout
        )
        return [grad for grad in found if grad is not None]
    *inputs, grad = _arrays((source, target, att, ppr_weight, beta, edge_terms, grad_out))
    grads = native.backward(
        _csr(neighbors),
        _csr(transposed_neighbors),
        AttentionInputs(*inputs),
        grad,
        negative_slope,
        dropout,
        _number(seed),
        run,
    )
    return [torch.from_numpy(grad) for grad in grads if grad is not None]


@attend_backward.register_fake
def _attend_backward_shapes(*arguments: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in arguments[:6] if tensor is not None]


@_custom_op
def dropout_factors(neighbors: list[Tensor], seed: Tensor, nodes: int, heads: int, dropout: float) -> Tensor:
    """What the fused kernels multiply the entries by under this seed, (entries, heads)."""
    indptr, indices, _ = neighbors
    if indptr.is_cpu:
        return torch.from_numpy(native.dropout_factors(_csr(neighbors), nodes, heads, dropout, int(seed)))
    return hashing.keep_factors(entry_rows(indptr, indices), indices, heads, seed, dropout)


@dropout_factors.register_fake
def _dropout_factors_shape(neighbors: list[Tensor], seed: Tensor, nodes: int, heads: int, dropout: float) -> Tensor:
    return neighbors[2].new_empty(neighbors[2].shape[0], heads)


def _save_attend(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, neighbors, seed, ctx.negative_slope, ctx.dropout, ctx.return_attention, ctx.route = inputs
    ctx.save_for_backward(*tensors, *neighbors, seed)
    ctx.set_materialize_grads(False)


def _attend_gradients(ctx: Any, grad_out: Tensor | None, grad_attention: Tensor | None) -> list[Any]:
    *saved, seed = ctx.saved_tensors
    inputs, neighbors = AttentionInputs(*saved[:6]), saved[6:]
    if not ctx.return_attention:
        grad_attention = None
    if grad_out is None and grad_attention is None:
        return []
    if grad_out is None or grad_attention is not None or torch.is_grad_enabled():
        return _portable_gradients(ctx, inputs, neighbors, seed, (grad_out, grad_attention))
    options = seed, ctx.negative_slope, ctx.dropout, grad_out, ctx.route
    matrices = neighbors, _transpose_of(neighbors, inputs.source.shape[0], grad_out)
    found = iter(call(attend_backward, *inputs, *matrices, *options))
    return [None if tensor is None else next(found) for tensor in inputs]


def _portable_gradients(
    ctx: Any,
    inputs: AttentionInputs[Tensor],
    neighbors: list[Tensor],
    seed: Tensor | None,
    grads: Sequence[Tensor | None],
) -> list[Any]:
    """For second derivatives and for losses on the attention, which the kernel does not cover."""
    factors = None if seed is None else dropout_factors(neighbors, seed, *inputs.source.shape[:2], ctx.dropout)
    given = {name: tensor for name, tensor in inputs._asdict().items() if tensor is not None}
    outputs, pull_back, *_ = torch.func.vjp(
        lambda tensors: portable.attend(neighbors, inputs._replace(**tensors), ctx.negative_slope, factors),
        given,
    )
    filled = (torch.zeros_like(out) if grad is None else grad for out, grad in zip(outputs, grads, strict=True))
    (found,) = pull_back(tuple(filled))
    return [found.get(name) for name in inputs._fields]


_differentiate(attend, _save_attend, _attend_gradients)


@_custom_op
def sparse_product(
    dense: Tensor,
    matrix: list[Tensor],
    seed: Tensor | None,
    dropout: float,
    mirrored: bool,
    route: str = "native",
) -> Tensor:
    """See ``pprcore.kernels.fused.sparse_product``."""
    if route != "native":
        multiply = _triton().sparse_product if route == "triton" else portable.sparse_product
        return multiply(matrix, dense, seed, dropout, mirrored)
    (array,) = _arrays([dense])
    return torch.from_numpy(native.sparse_product(_csr(matrix), array, dropout, _number(seed), mirrored, run))


@sparse_product.register_fake
def _sparse_product_shape(dense: Tensor, matrix: list[Tensor], *others: Any) -> Tensor:
    return dense.new_empty(matrix[0].shape[0] - 1, dense.shape[1])


def _save_sparse_product(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    dense, matrix, seed, ctx.dropout, ctx.mirrored, ctx.route = inputs
    ctx.columns = dense.shape[0]
    ctx.save_for_backward(*matrix, seed)


def _sparse_product_gradient(ctx: Any, grad: Tensor) -> list[Tensor]:
    *matrix, seed = ctx.saved_tensors
    options = seed, ctx.dropout, not ctx.mirrored, ctx.route
    return [call(sparse_product, grad, _transpose_of(matrix, ctx.columns, grad), *options)]


_differentiate(sparse_product, _save_sparse_product, _sparse_product_gradient)


@_custom_op
def drop(values: Tensor, seed: Tensor, rate: float) -> Tensor:
    """Dropout on the CPU, without a stored mask."""
    (array,) = _arrays([values])
    return torch.from_numpy(native.drop(array, rate, int(seed)))


@drop.register_fake
def _drop_shape(values: Tensor, seed: Tensor, rate: float) -> Tensor:
    return values.new_empty(values.shape)


def _save_drop(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _, seed, ctx.rate = inputs
    ctx.save_for_backward(seed)


_differentiate(drop, _save_drop, lambda ctx, grad: [call(drop, grad, *ctx.saved_tensors, ctx.rate)])
