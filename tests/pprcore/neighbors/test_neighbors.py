import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from strategies import graphs

from pprcore import approx_ppr_topk, ppr_neighbors
from pprcore.batches import receptive_field
from pprcore.neighbors import neighbor_arrays


def stored(matrix):
    return sp.csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), shape=matrix.shape).toarray()


@given(graphs(), st.sampled_from(["topk", "local", "union"]))
def test_modes_store_their_pattern_with_the_top_k_scores(graph, mode):
    top = approx_ppr_topk(graph, k=3, normalization="sym").toarray()
    local = (graph.toarray() > 0) | np.eye(len(top), dtype=bool)
    pattern = {"topk": top > 0, "local": local, "union": local | (top > 0)}[mode]
    result = ppr_neighbors(graph, mode, k=3)
    assert result.dtype == np.float32
    assert_array_equal(stored(result), pattern)
    assert_array_equal(result.toarray(), top * pattern)
    assert_array_equal(result.indices, np.nonzero(pattern)[1])


def test_conversions_keep_explicit_zeros():
    local = ppr_neighbors(np.ones((6, 6)), "local", k=2)
    assert np.count_nonzero(local.data) == 12
    for arrays in (neighbor_arrays(local), neighbor_arrays(local.tocoo()), neighbor_arrays(local).transposed(6)):
        assert len(arrays.values) == 36
    assert receptive_field(local, [4, 1], 1).blocks[0].nnz == 12


def test_a_rectangular_matrix_needs_the_flag():
    ppr = approx_ppr_topk(np.ones((10, 10)), sources=[5, 9])
    with pytest.raises(ValueError, match="targets_first"):
        neighbor_arrays(ppr)
    with pytest.raises(ValueError, match="more targets than nodes"):
        neighbor_arrays(ppr.T, targets_first=True)


@pytest.mark.parametrize(("name", "value"), [("data", np.nan), ("data", -1), ("indices", 3), ("indptr", 2)])
def test_corrupt_neighbors_are_refused(name, value):
    ppr = ppr_neighbors(np.ones((3, 3)))
    getattr(ppr, name)[0] = value
    with pytest.raises(ValueError, match=r"^ppr"):
        neighbor_arrays(ppr)


@given(graphs(), st.integers(0, 3))
def test_a_receptive_field_reproduces_matrix_powers(graph, layers):
    ppr = ppr_neighbors(graph, k=3).astype(float)
    targets, full = np.arange(graph.shape[0])[::-7], np.random.default_rng(0).random(graph.shape[0])
    batch = receptive_field(ppr, targets, layers)
    part = full[batch.nodes]
    for block in batch.blocks:
        full, part = ppr @ full, block @ part
    assert_array_equal(part, full[targets])


def test_repeated_targets_are_refused():
    with pytest.raises(ValueError, match="targets lists a node twice"):
        receptive_field(ppr_neighbors(np.ones((3, 3))), [1, 1], 1)
