"""The compiled kernels, in the fastest build that this CPU runs.

The variable ``PPRCORE_ISA`` picks another build: ``baseline``, ``avx2`` or ``avx512``.
"""

import os
from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

__path__ = extend_path(__path__, __name__)


def load(kernel: str, instruction_set: str) -> Any:
    return import_module(f"{__name__}._{kernel}_{instruction_set}")


SUPPORTED: list[str] = load("push", "baseline").instruction_sets()
INSTRUCTION_SET = os.environ.get("PPRCORE_ISA", SUPPORTED[0])
if INSTRUCTION_SET not in SUPPORTED:
    raise ImportError(f"PPRCORE_ISA is {INSTRUCTION_SET!r}, but this CPU runs {', '.join(SUPPORTED)}")

if TYPE_CHECKING:  # one stub serves every build of a kernel
    from pprcore.kernels import attention as attention
    from pprcore.kernels import batch as batch
    from pprcore.kernels import curves as curves
    from pprcore.kernels import push as push
else:
    push = load("push", INSTRUCTION_SET)
    attention = load("attention", INSTRUCTION_SET)
    batch = load("batch", "baseline")
    curves = load("curves", "baseline")
