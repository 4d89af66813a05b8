"""What can be checked of the GPU path on any machine."""

from importlib.util import find_spec
from pathlib import Path

import processes
import pytest
import scipy.sparse as sp
import torch

from backends.torch import Neighbors, PPRGATLayer

pytestmark = pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")
NEIGHBORS = Neighbors.from_csr(sp.csr_array([[0.5, 0.5], [0, 1]]))


def test_the_kernels_match_the_portable_path_in_the_interpreter():
    arguments = ["-q", "-p", "no:cacheprovider", str(Path(__file__).with_name("test_triton.py"))]
    program = f"""
        import contextlib, sys, pytest
        with contextlib.redirect_stdout(sys.stderr):
            sys.exit(pytest.main({arguments}))  # it also fails if it finds no tests
    """
    processes.python(program, TRITON_INTERPRET="1")


@pytest.mark.parametrize(
    ("capability", "options"),
    [
        (90, (8, 8, False, torch.float32, 0.6, False)),
        (80, (8, 8, False, torch.float32, 0.6, True, True)),
        (80, (3, 7, True, torch.float16, 0.0, True)),
        (90, (4, 64, True, torch.bfloat16, 0.6, False)),
    ],
)
def test_every_kernel_compiles_to_fit_in_registers_without_atomics(capability, options):
    import ahead_of_time

    kernels = ahead_of_time.compiled_kernels(capability, *options)
    assert [kernel.name for kernel in kernels] == ["walk_rows"] * 2 + ["walk_sources"] * 2 + ["multiply_rows"] * 2
    for kernel in kernels:
        assert f".target sm_{capability}" in kernel.asm["ptx"]
        assert "tt.atomic" not in kernel.asm["ttir"]
        assert ahead_of_time.registers_and_spills(kernel)[1] <= 32  # ptxas spills a few values to fit more warps


def test_importing_the_backend_does_not_import_triton():
    assert processes.python("import sys, backends.torch; print('triton' in sys.modules)") == "False\n"


def test_the_gpu_command_imports_none_of_the_applications_dependencies():
    program = f"""
        import sys
        sys.path.append({str(Path(__file__).parents[3])!r})
        sys.modules.update(dict.fromkeys(["pprgat", "pooch", "pydantic", "polars", "typer", "keras", "asv"]))
        import backends.torch, benchmarks.reports.gpu
    """
    processes.python(program)


@pytest.mark.parametrize(
    ("channels", "dtype", "message"),
    [(2, torch.float32, "TRITON_INTERPRET=1"), (2, torch.float64, "at most 32 bits"), (8193, torch.float32, "8192")],
)
def test_what_the_kernels_cannot_take_is_named(channels, dtype, message):
    with pytest.raises(ValueError, match=message):
        PPRGATLayer(3, channels, kernel="triton").to(dtype)(torch.ones(2, 3, dtype=dtype), NEIGHBORS)
