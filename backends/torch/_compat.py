"""Every private name of torch and PyG that this package uses, each with an answer for a release that lacks it."""

import ctypes

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad

_STEPS = "edge_update", "propagate", "message", "aggregate"
_MESSAGE_HOOKS = [f"_{step}_forward_{hooks}" for step in _STEPS for hooks in ("hooks", "pre_hooks")]


def is_transforming() -> bool | None:
    """Whether ``torch.func`` or forward-mode differentiation is at work; None if torch does not say."""
    try:
        return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    except AttributeError:
        return None


def is_jit_tracing() -> bool:
    """Torch is removing TorchScript piece by piece, and without its tracer nothing is traced."""
    return hasattr(torch, "jit") and hasattr(torch.jit, "is_tracing") and torch.jit.is_tracing()


def may_have_dispatch_mode() -> bool:
    """False only if it is certain that no ``TorchDispatchMode`` is watching the ops."""
    try:
        return bool(torch._C._len_torch_dispatch_stack() or torch._ops._len_torch_dispatch_stack_pre_dispatch())
    except AttributeError:
        return True


def edit_count(tensor: Tensor) -> int | None:
    """How often the tensor was changed in place; None if nothing counts it."""
    return None if tensor.is_inference() else getattr(tensor, "_version", None)


def has_fast_bfloat16() -> bool:
    """Whether this CPU multiplies bfloat16 in hardware. Without that, float32 is many times faster."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def may_have_message_hooks(conv: nn.Module) -> bool:
    """False only if it is certain that nothing is hooked into this PyG layer's message passing."""
    return any(getattr(conv, name, True) for name in _MESSAGE_HOOKS)


def explained_non_loops(conv: nn.Module) -> Tensor | None:
    """For each edge that PyG's explainer has a mask for, whether its ends differ."""
    return getattr(conv, "_loop_mask", None)


def openmp_entry() -> int | None:
    """The address of the function that starts a parallel region in torch's OpenMP runtime, if it has one."""
    try:
        return ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value
    except (AttributeError, OSError):
        return None


def has_forward_hooks(module: torch.nn.Module) -> bool:
    """Whether hooks are known to be registered on this module's own call."""
    return bool(getattr(module, "_forward_hooks", None) or getattr(module, "_forward_pre_hooks", None))
