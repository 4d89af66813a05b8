import gc
import pickle
import weakref
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from strategies import random_graph
from torch.testing import assert_close

from backends.torch import Neighbors, PPRGATLayer, SparseMatrix, sparse
from pprcore import ppr_neighbors
from pprcore._helpers.sparse import CsrArrays

PPR = ppr_neighbors(random_graph(40, 80), k=6)


def weight_gradient(layer, x, neighbors):
    return torch.autograd.grad(layer(x, neighbors).sin().sum(), layer.lin_src.weight)


@pytest.mark.parametrize("duplicate", [lambda same: same, copy, deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
@pytest.mark.parametrize("compiled", [False, True])
def test_values_edited_in_place_give_the_right_gradients(duplicate, compiled):
    torch.manual_seed(0)
    layer, matrices = PPRGATLayer(40, 4, heads=2), (SparseMatrix.from_scipy(PPR), Neighbors.from_csr(PPR))
    reference = deepcopy(layer).double()
    layer = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    weight_gradient(layer, *matrices)
    for matrix in matrices:
        matrix.values.mul_(torch.rand(PPR.nnz))
    found = weight_gradient(layer, *map(duplicate, matrices))
    assert_close(found, weight_gradient(reference, *matrices), check_dtype=False, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("compiled", [False, True])
def test_only_the_first_backward_pass_builds_a_transpose(monkeypatch, compiled):
    built, build = [], CsrArrays.transposed
    monkeypatch.setattr(CsrArrays, "transposed", lambda *arguments: built.append(1) or build(*arguments))
    layer, x, neighbors = PPRGATLayer(40, 4), SparseMatrix.from_scipy(PPR), Neighbors.from_csr(PPR)
    layer = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    layer(x, neighbors)
    assert not built
    for _ in range(3):
        weight_gradient(layer, replace(x), neighbors.to("cpu"))
    assert len(built) == 2


def test_a_transpose_is_freed_with_its_matrix():
    neighbors = Neighbors.from_csr(PPR)
    transpose = weakref.ref(sparse.cached_transpose(neighbors.csr, 40)[2])
    assert transpose() is not None
    del neighbors
    gc.collect()
    assert transpose() is None


@pytest.mark.parametrize("on_cpu", [True, False])
def test_the_transpose_equals_scipys(monkeypatch, on_cpu):
    matrix, expected = SparseMatrix.from_scipy(PPR[:9]), sp.csr_array(PPR[:9].T)
    monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu)
    assert_close(sparse.transposed(matrix.csr, 40), [torch.from_numpy(array) for array in CsrArrays.of(expected)])


def test_matrices_saved_by_0_2_0_load():
    saved = torch.load(Path(__file__).parents[2] / "fixtures/torch-0.2.0/matrices.pt")
    for matrix in saved.values():
        found = sp.csr_array(tuple(part.numpy() for part in matrix.csr[::-1]), shape=matrix.shape).toarray()
        np.testing.assert_array_equal(found, [[0.5, 0.25, 0, 0], [0, 0.75, 0.125, 0]])
    assert PPRGATLayer(3, 5)(torch.ones(4, 3), saved["neighbors"]).shape == (2, 5)
