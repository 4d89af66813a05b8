"""Choosing where to compute, and seeding it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch


def choose_device(device: torch.device | str = "auto") -> torch.device:
    """The device, once it has run an op. ``"auto"`` is the GPU if there is one that works, and else the CPU."""
    if device == "auto" and not torch.cuda.is_available():
        return torch.device("cpu")
    chosen = "cuda" if device == "auto" else device
    try:
        torch.ones(1, device=chosen)  # torch also lists a card that it has no kernels for
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        if device != "auto":
            raise ValueError(f"device {str(device)!r} is not available: {cause}") from None
        warnings.warn(f"Using the CPU, since torch cannot run on the GPU: {cause}", stacklevel=2)
        chosen = "cpu"
    return torch.device(chosen)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the CPU's and the device's generator inside the block, and restore them after it. No other is touched."""
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would reseed every GPU
        for each in accelerators:
            torch.get_device_module(each).set_rng_state(torch.Generator(each).manual_seed(seed).get_state(), each)
        yield


@contextmanager
def explaining_memory() -> Iterator[None]:
    """Turn a full GPU into a ``MemoryError`` that says what to do. It also decorates a function."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MemoryError("the GPU ran out of memory: set a smaller batch_size, or use the device 'cpu'") from error
