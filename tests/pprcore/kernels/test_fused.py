from functools import partial

import dense_attention
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from strategies import neighborhoods, random_graph, seeds

from pprcore import kernels, ppr_neighbors
from pprcore.kernels import fused as attention
from pprcore.neighbors import neighbor_arrays

head_counts = st.sampled_from([1, 2, 3, 4, 6, 8, 16])
widths = st.sampled_from([1, 3, 4, 5, 7, 8, 9, 16, 33, 121])
rates = st.sampled_from([0.0, 0.4])


@pytest.fixture(params=kernels.SUPPORTED)
def _each_build(request, monkeypatch):
    monkeypatch.setattr(kernels, "attention", kernels.load("attention", request.param))


def random_inputs(shape, heads, channels, v2, seed=0):
    normal = partial(np.random.default_rng(seed).standard_normal, dtype=np.float32)
    return attention.AttentionInputs(
        normal((shape[1], heads, channels)),
        normal((shape[0], heads, channels)) if v2 else None,
        normal((1 if v2 else 2, heads, channels)) / np.float32(channels**0.5),
        normal((heads, channels) if v2 else heads),
        normal(heads),
    )


@pytest.fixture(scope="module")
def large():
    """Enough work for many tasks."""
    return ppr_neighbors(random_graph(3000, 9000))


@pytest.mark.usefixtures("_each_build")
@given(neighborhoods(), head_counts, widths, st.sampled_from(["v1", "v1 with edge terms", "v2"]), rates, seeds)
def test_outputs_and_gradients_match_the_equations(ppr, heads, channels, version, dropout, seed):
    neighbors, inputs = neighbor_arrays(ppr, True), random_inputs(ppr.shape, heads, channels, version == "v2", seed)
    if "edge" in version:
        inputs = inputs._replace(edge_terms=np.random.default_rng(seed).standard_normal((ppr.nnz, heads), np.float32))
    factors = attention.dropout_factors(neighbors, ppr.shape[1], heads, dropout, seed)
    out, weights = attention.forward(neighbors, inputs, 0.2, dropout, seed, return_attention=True)
    expected_out, expected_weights = dense_attention.attend(ppr, *inputs, factors=factors)
    assert_allclose(out, expected_out, atol=3e-5)
    assert_allclose(weights, expected_weights, atol=1e-5)

    random = np.random.default_rng(seed + 1)
    grad_out = random.standard_normal(out.shape, np.float32)
    grads = attention.backward(neighbors, neighbors.transposed(ppr.shape[1]), inputs, grad_out, 0.2, dropout, seed)
    exact = attention.AttentionInputs(*(None if array is None else array.astype(float) for array in inputs))
    for name, grad in grads._asdict().items():
        if grad is not None:
            direction = random.standard_normal(grad.shape)
            up, down = (
                dense_attention.attend(
                    ppr, *exact._replace(**{name: getattr(exact, name) + step * direction}), factors=factors
                )[0]
                for step in (1e-8, -1e-8)
            )
            slope = ((up - down) * grad_out).sum() / 2e-8
            assert (grad * direction).sum() == pytest.approx(slope, abs=1e-3 * (1 + float(np.linalg.norm(grad)))), name


@pytest.mark.usefixtures("_each_build")
@given(neighborhoods(), widths, rates, seeds)
def test_sparse_product_and_its_transpose_drop_the_same_entries(matrix, width, dropout, seed):
    arrays, random = neighbor_arrays(matrix, True), np.random.default_rng(seed)
    dropped = matrix.copy()
    dropped.data *= attention.dropout_factors(arrays, matrix.shape[1], 1, dropout, seed)[:, 0]
    right, left = (random.standard_normal((size, width), np.float32) for size in matrix.shape[::-1])
    assert_allclose(attention.sparse_product(arrays, right, dropout, seed), dropped @ right, atol=1e-5)
    transposed = arrays.transposed(matrix.shape[1])
    assert_allclose(attention.sparse_product(transposed, left, dropout, seed, True), dropped.T @ left, atol=1e-5)


@pytest.mark.usefixtures("_each_build")
@pytest.mark.parametrize("v2", [False, True])
@pytest.mark.parametrize("channels", [3, 7])
@pytest.mark.parametrize("hub", [False, True])
def test_a_head_alone_equals_the_first_of_four(large, v2, channels, hub):
    """They take different routes through the kernel, here over many tasks."""
    matrix = large[:2500].tolil()
    if hub:
        matrix[7], matrix[:, 9], matrix[8] = 0.01, 0.02, 0
    neighbors, four = neighbor_arrays(matrix, True), random_inputs(matrix.shape, 4, channels, v2)
    if hub and not v2:
        four = four._replace(edge_terms=np.random.default_rng(0).standard_normal((matrix.nnz, 4), np.float32))

    def first_head(arrays):
        cuts = *[np.s_[:, :1]] * 3, *[np.s_[:1]] * 2, np.s_[:, :1]
        return [None if array is None else array[cut] for array, cut in zip(arrays, cuts, strict=True)]

    def results(inputs):
        out, _ = attention.forward(neighbors, inputs, dropout=0.3)
        grads = attention.backward(neighbors, neighbors.transposed(3000), inputs, np.cos(out), dropout=0.3)
        return [array for array in (out[:, :1], *first_head(grads)) if array is not None]

    for found, expected in zip(results(attention.AttentionInputs(*first_head(four))), results(four), strict=True):
        assert_allclose(found, expected, atol=2e-4 * (1 + np.abs(expected).max()))


@pytest.mark.parametrize("v2", [False, True])
@pytest.mark.parametrize("heads", [3, 6])
def test_bits_do_not_depend_on_threads(large, v2, heads):
    neighbors, inputs = neighbor_arrays(large), random_inputs(large.shape, heads, 5, v2)

    def results(workers, seed):
        options = {"dropout": 0.5, "seed": seed, "run": partial(attention.run_on_threads, workers=workers)}
        out, _ = attention.forward(neighbors, inputs, **options)
        grads = attention.backward(neighbors, neighbors.transposed(3000), inputs, out, **options)
        return [array.tobytes() for array in (out, *grads) if array is not None]

    assert results(1, 7) == results(2, 7) == results(None, 7)
    assert results(2, 7)[0] != results(2, 8)[0]


@pytest.mark.usefixtures("_each_build")
def test_dropout_has_its_rate_and_is_independent_across_heads_entries_and_seeds(large):
    first, second = (attention.dropout_factors(neighbor_arrays(large), 3000, 4, 0.3, seed) for seed in (0, 1))
    dense = attention.drop(np.ones(len(first) + 3, np.float32), 0.3, seed=0)
    samples = np.column_stack([first, second, np.roll(first[:, 0], 1), dense[:-3], dense[1:-2]])
    assert_allclose(np.unique(samples), [0, 1 / 0.7], rtol=1e-6)
    assert_allclose((samples == 0).mean(axis=0), 0.3, atol=0.01)
    assert_allclose(np.corrcoef(samples.T), np.eye(11), atol=0.02)
    assert not attention.drop(dense, 1.0, seed=0).any()


@pytest.mark.parametrize("v2", [False, True])
@pytest.mark.parametrize("heads", [2, 4])
def test_huge_scores_stay_finite_and_nan_stays_in_its_rows(large, v2, heads):
    neighbors, inputs = neighbor_arrays(large), random_inputs(large.shape, heads, 3, v2)
    out, weights = attention.forward(neighbors, inputs._replace(att=inputs.att * 1e12), return_attention=True)
    assert np.isfinite(out).all()
    assert weights.sum() == pytest.approx(heads * 3000)
    inputs.source[0] = np.nan
    out, _ = attention.forward(neighbors, inputs)
    assert_array_equal(np.isnan(out).any(axis=(1, 2)), large[:, [0]].toarray()[:, 0] > 0)


@pytest.mark.parametrize("value", [-1, 2**31 - 1])
@pytest.mark.parametrize("name", ["indptr", "indices"])
def test_the_kernel_checks_arrays_that_changed_after_validation(large, name, value):
    inputs, good = random_inputs(large.shape, 4, 3, False), neighbor_arrays(large)
    narrow = random_inputs(large.shape, 1, 3, False)
    bad = good._replace(**{name: getattr(good, name).copy()})
    getattr(bad, name)[1000] = value
    for call in (
        lambda: attention.forward(bad, inputs),
        lambda: attention.backward(bad, good, narrow, narrow.source),
        lambda: attention.backward(good, bad, inputs, inputs.source),
        lambda: attention.sparse_product(bad, inputs.source[:, 0]),
    ):
        with pytest.raises(ValueError, match=r"^neighbors"):
            call()


@pytest.mark.parametrize("name", ["target", "att", "ppr_weight", "beta"])
def test_shapes_that_disagree_are_named(large, name):
    inputs = random_inputs(large.shape, 2, 3, True)
    with pytest.raises(ValueError, match=f"^{name} must have shape"):
        attention.forward(neighbor_arrays(large), inputs._replace(**{name: getattr(inputs, name)[..., :-1]}))
