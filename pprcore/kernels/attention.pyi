# Every build of attention.pyx. The docstrings are there.

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

type _Floats = NDArray[np.float32]
type _Csr = tuple[NDArray[np.int64], NDArray[np.int32], _Floats]

idle_tables: list[list[_Floats | None]]
LARGEST_KEPT_TABLE: int

@disjoint_base
class KernelCall:
    def __init__(self, matrix: _Csr, source: _Floats, dropout: float, seed: int) -> None: ...
    @property
    def chunks(self) -> int: ...
    def product(self, out: _Floats, transposed: bool) -> None: ...
    def scoring(
        self,
        target: _Floats | None,
        att: _Floats,
        ppr_weight: _Floats,
        beta: _Floats,
        edge_terms: _Floats | None,
        negative_slope: float,
        prior_floor: float,
    ) -> None: ...
    def forward(self, out: _Floats, attention: _Floats | None, wants_factors: bool = False) -> None: ...
    def backward(
        self,
        transposed: _Csr,
        transposed_edge_terms: _Floats | None,
        grad_out: _Floats,
        grad_source: _Floats,
        grad_target: _Floats | None,
        grad_att: _Floats,
        grad_ppr_weight: _Floats,
        grad_beta: _Floats,
        grad_edge_terms: _Floats | None,
    ) -> None: ...
    def work(self) -> None: ...
    def work_in_region(self, gomp_parallel: int, threads: int) -> None: ...
    def finish(self) -> None: ...

def drop(values: _Floats, out: _Floats, rate: float, seed: int) -> None: ...
