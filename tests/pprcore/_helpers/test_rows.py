import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pprcore._helpers.checks import MAX_NODES
from pprcore._helpers.rows import Rows, take_rows
from pprcore.batches.loading import take_floats
from pprcore.kernels import batch

SEEDS, TYPES = st.integers(0, 999), st.sampled_from(["?", "u1", "f2", "f4", ">f4", "i4", "f8"])


@given(SEEDS, TYPES, st.integers(0, 200), st.integers(0, 40), st.sampled_from("CF"))
def test_dense_rows_are_numpys(seed, dtype, width, count, order):
    random = np.random.default_rng(seed)
    array, nodes = random.integers(3, size=(30, width)).astype(dtype, order), random.integers(30, size=count)
    assert_array_equal(take_rows(array, nodes), array[nodes], strict=True)
    assert_array_equal(take_floats(array, nodes), array[nodes].astype(np.float32), strict=True)


@given(
    SEEDS, st.sampled_from(["?", "f4", "f8"]), st.sampled_from(["i4", "i8", "u2"]), st.integers(0, 40), st.booleans()
)
def test_sparse_rows_are_scipys(seed, dtype, index_type, count, strided):
    random = np.random.default_rng(seed)
    matrix = sp.random_array((30, 50), density=random.random() ** 3, format="csr", rng=random).astype(dtype)
    expected = matrix[nodes := random.integers(30, size=count)]
    for name, kind in {"indptr": index_type, "indices": index_type, "data": dtype}.items():
        setattr(matrix, name, getattr(matrix, name).astype(kind).repeat(1 + strided)[:: 1 + strided])
    for actual, wanted in zip(Rows.of(take_rows(matrix, nodes)), Rows.of(expected), strict=True):
        assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_only_rows_that_are_not_finite_are_refused(value, dtype):
    for column in range(22):
        features = np.full((3, 22), -np.finfo("f2" if dtype == "f2" else "f4").max, dtype)
        features[1, column] = value
        assert_array_equal(take_floats(features, np.array([2, 0])), features[[2, 0]])
        with pytest.raises(ValueError, match="NaN, infinite"):
            take_floats(features, np.array([1, 2]))


@given(SEEDS, st.sampled_from([1, 50, 3000, MAX_NODES]), st.integers(0, 40), st.integers(0, 400))
def test_numbers_follow_the_known_nodes_in_ascending_order(seed, limit, known, entries):
    random = np.random.default_rng(seed)
    pool = random.permutation(np.unique([0, limit - 1, *random.integers(limit, size=300)])).astype(np.int32)
    nodes, columns = pool[:known], random.choice(pool, entries)
    found, places = batch.renumber(nodes, columns, limit)
    assert found.tolist() == [*nodes, *sorted(set(columns) - set(nodes))]
    assert_array_equal(found[places], columns)


@given(SEEDS, st.integers(0, 30), st.integers(0, 30))
def test_the_transpose_is_scipys(seed, rows, columns):
    matrix = sp.random_array((rows, columns), density=0.2, format="csr", dtype=np.float32, rng=seed)
    data, indices, indptr, _ = Rows.of(matrix)
    expected = Rows.of(matrix.tocsc())[2::-1]
    for actual, wanted in zip(batch.transposed(indptr, indices, data, columns), expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("bad", [-1, -(2**31), 4, 2**31 - 1])
def test_the_kernel_refuses_positions_outside_its_arrays(bad):
    good, wrong, values = np.int32([0, 1, 2]), np.int32([0, bad, 2]), np.ones(3, np.float32)
    words = np.zeros((3, 2), np.uint32)
    for call in (
        lambda: batch.copy_runs(words, wrong.astype(np.int64), np.arange(4), words.copy()),
        lambda: batch.copy_runs(words, np.zeros(2, np.int64), wrong.astype(np.int64), words.copy()),
        lambda: batch.locate_runs(good, np.array([bad]), 2),
        lambda: batch.locate_runs(wrong, np.array([0]), 2),
        lambda: batch.renumber(wrong, good, 3),
        lambda: batch.renumber(good, wrong, 3),
        lambda: batch.renumber(good, wrong if bad != 4 else wrong + 1000, 1000),
        lambda: batch.transposed(np.arange(4), wrong, values, 3),
        lambda: batch.transposed(np.array([0, bad, 3]), good, values, 3),
    ):
        with pytest.raises((IndexError, ValueError), match=r"out of range|corrupt"):
            call()
