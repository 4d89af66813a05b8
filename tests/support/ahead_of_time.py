"""Compiling the Triton kernels for a GPU that is not there. Run it to list each one's registers and spills."""

import re
import subprocess
import tempfile
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from backends.torch.triton_kernels import launch
from pprcore.kernels.fused import AttentionInputs


def compiled_kernels(
    capability, heads, channels, v2, dtype=torch.float32, dropout=0.5, return_attention=False, edge_terms=False
):
    """What the launchers would run for these options, specialised as a real launch would be."""
    kernels = []
    driver = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )

    def compile_only(kernel, grid, *arguments, **constants):
        kernels.append(kernel.warmup(*arguments, grid=grid, **constants))

    table, seed = torch.empty(16, heads, channels, dtype=dtype), torch.tensor(1)
    matrix = [torch.empty(17, dtype=torch.int64), torch.empty(512, dtype=torch.int32), torch.empty(512)]
    att, ppr_weight = torch.empty(1 if v2 else 2, heads, channels), torch.empty((heads, channels) if v2 else heads)
    inputs = AttentionInputs(table, table if v2 else None, att, ppr_weight, torch.empty(heads))
    inputs = inputs._replace(edge_terms=torch.empty(512, heads) if edge_terms else None)
    with (
        mock.patch.object(type(triton.runtime.driver), "active", driver),
        mock.patch.object(launch, "_launch", compile_only),
    ):
        launch.attend(matrix, inputs, seed, 0.2, dropout, return_attention)
        launch.attend_backward(matrix, matrix, inputs, table.float(), seed, 0.2, dropout)
        launch.sparse_product(matrix, table.flatten(1), seed, dropout, mirrored=v2)
    return kernels


def registers_and_spills(kernel):
    """Registers per thread, and bytes per thread that did not fit in them."""
    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(kernel.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return tuple(map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups()))


if __name__ == "__main__":
    print("(registers, spilled bytes) on sm_90: forward, rows, segments, sources, product's segments, product")
    for heads, channels in ((1, 7), (8, 8), (4, 64), (6, 121)):
        for v2 in (False, True):
            print(
                f"{heads}x{channels} v{1 + v2}", *map(registers_and_spills, compiled_kernels(90, heads, channels, v2))
            )
