"""The scaling of numbers, against plain formulas and by what a linear model then learns."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from encoding import encoded
from planted import planted
from scipy.stats import norm, rankdata
from sklearn.linear_model import LogisticRegression

from pprgat.columns import Encoder
from pprgat.columns.curves import Curves


def accuracy(features, labels):
    x = encoded(features)
    return LogisticRegression().fit(x[::2], labels[::2]).score(x[1::2], labels[1::2])


def awkward(seed, rows=400):
    """Columns with heavy tails, ties, zeros, signs and gaps in random measure."""
    random = np.random.default_rng(seed)
    x = random.standard_cauchy((rows, 8)) * 10.0 ** random.integers(-6, 9, 8)
    x[:, :2] = random.poisson(2, (rows, 2))
    x[random.random(x.shape) < random.random(8)] = 0
    x[random.random(x.shape) < random.choice([0, 0.2], 8)] = np.nan
    return x


@pytest.mark.parametrize("rows", [1, 8, 29])
def test_the_kernel_agrees_with_numpy(rows):
    random = np.random.default_rng(rows)
    knots = [np.sort(random.standard_normal(count)) for count in range(2, 40)]
    levels = [random.standard_normal(len(own)) for own in knots]
    slopes = [np.r_[np.diff(y) / np.diff(x), 0] for x, y in zip(knots, levels, strict=True)]
    starts = np.cumsum([0, *map(len, knots)])
    curves = Curves(starts, *map(np.concatenate, (knots, levels, slopes)), np.arange(38.0))
    x = 2 * random.standard_normal((rows, 38))
    x[0, :3] = np.inf, -np.inf, np.nan
    expected = np.column_stack([np.interp(x[:, j], knots[j], levels[j]) for j in range(38)])
    expected[0, 2] = 2
    np.testing.assert_allclose(curves.at(x, np.arange(38)), expected, atol=1e-9)
    with pytest.raises(ValueError, match="no curve 38"):
        curves.at(x, np.arange(1, 39))


@pytest.mark.parametrize("outlier", [99999, -1e30, np.inf])
def test_one_outlier_does_no_harm(outlier):
    _, features, labels = planted(600, signal=4)
    features[1] = outlier
    assert accuracy(features, labels) > 0.97


@pytest.mark.parametrize("sentinel", [0, -999, 9999])
@pytest.mark.parametrize("share", [0.08, 0.12, 0.45, 0.55])
def test_a_sentinel_leaves_the_real_years_apart(sentinel, share):
    random = np.random.default_rng(0)
    years = random.integers(1990, 2020, 3000)
    known = random.random(3000) > share
    x = encoded(np.column_stack([np.where(known, years, sentinel), random.standard_normal((3000, 5))]))[known]
    labels = (years[known] - 1990) // 10
    assert LogisticRegression().fit(x[::2], labels[::2]).score(x[1::2], labels[1::2]) > 0.93


def test_no_share_of_zeros_makes_a_cliff():
    values, previous = np.random.default_rng(0).uniform(1990, 2020, (1000, 2)), None
    for zeros in range(5, 950, 5):
        x = values.copy()
        x[:zeros, 0] = 0
        kept = encoded(x)[950:]
        assert previous is None or np.sqrt(np.mean((kept - previous) ** 2)) < 0.12
        previous = kept


@pytest.mark.parametrize("seed", range(10))
def test_order_is_kept_and_units_and_storage_do_not_matter(seed):
    x = awkward(seed)
    result = encoded(x)
    assert np.sqrt((result**2).sum(axis=1).mean()) == pytest.approx(3, rel=0.1)
    np.testing.assert_allclose(encoded(x * 1024), result, atol=1e-5)
    np.testing.assert_allclose(encoded(sp.coo_array(x)), result, atol=1e-5)
    np.testing.assert_array_equal(result[:, 8:] != 0, np.isnan(x)[:, np.isnan(x).any(axis=0)][:, : result.shape[1] - 8])
    for given, scaled in zip(x.T, result.T, strict=False):
        order = np.argsort(given)[: np.count_nonzero(~np.isnan(given))]
        assert np.diff(scaled[order]).min() > -1e-6
        assert np.mean(given[order] == 0) < 0.5 or not scaled[given == 0].any()


def test_heavy_tails_become_normal_scores():
    x = np.random.default_rng(0).lognormal(0, 3, (5000, 1))
    np.testing.assert_allclose(encoded(x).ravel() / 3, norm.ppf((rankdata(x) - 0.5) / 5000).clip(-3.4, 3.4), atol=0.45)


def test_embeddings_keep_their_angles():
    random = np.random.default_rng(0)
    x = random.standard_normal((2000, 10)) @ random.standard_normal((10, 64))
    x /= x.std(axis=0)
    y = encoded(x)
    assert np.corrcoef((x[:200] @ x.T).ravel(), (y[:200] @ y.T).ravel())[0, 1] > 0.995


def test_close_large_numbers_stay_apart():
    assert len(np.unique(encoded(1_700_000_000_000 + np.arange(100)[:, None]))) == 100


def test_words_stay_sparse_and_rare_ones_are_not_blown_up():
    present = np.random.default_rng(0).random((1000, 300)) < np.geomspace(0.001, 0.3, 300)
    assert Encoder.fit(present).encode(present).sparse
    x = encoded(sp.csr_array(present))
    np.testing.assert_allclose(x, present * x.max(), rtol=1e-5)


def test_a_word_outside_the_sample_still_counts():
    words = sp.csr_array((np.ones(300_000), (np.arange(300_000), np.arange(300_000) % 50_000)))
    assert Encoder.fit(words).encode(words).take(np.arange(50_000)).nnz == 50_000


def test_a_few_numbers_are_not_drowned_by_words_or_a_vector():
    random = np.random.default_rng(0)
    numbers, words = random.standard_normal((500, 3)), random.random((500, 4000)) < 0.1
    frame = pl.DataFrame(numbers, list("abc")).with_columns(vector=random.standard_normal((500, 700)))
    for x in encoded(np.hstack([numbers, words])), encoded(frame):
        assert (x[:, :3] ** 2).sum() > 0.1 * (x**2).sum()


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("equalize", [False, True])
@pytest.mark.parametrize("scaling", ["none", "l1", "l2", "standard"])
def test_the_plain_scalings_follow_their_formulas(scaling, equalize, form):
    random = np.random.default_rng(0)
    x, rows = random.standard_normal((90, 7)) * (random.random((90, 7)) < 0.4), np.arange(0, 90, 2)
    x[5], x[rows, 3] = 0, 0
    expected = x
    if scaling in ("l1", "l2"):
        expected = x / np.linalg.norm(x, int(scaling[1]), axis=1, keepdims=True).clip(1e-30)
    elif scaling == "standard":
        expected = x - x[rows].mean(axis=0) * (form is np.asarray)
        spread = np.sqrt((expected[rows] ** 2).mean(axis=0))
        expected = expected / np.where(spread > 0, spread, 1)
    if equalize:
        squares = (expected[rows] ** 2).mean(axis=0)
        expected = expected * np.sqrt(squares.mean() / np.where(squares > 0, squares, squares.mean()))
    np.testing.assert_allclose(encoded(form(x), scaling=scaling, equalize=equalize, rows=rows), expected, atol=1e-5)


def test_a_plain_scaling_refuses_infinity():
    with pytest.raises(ValueError, match="infinite"):
        encoded(np.array([[1.0], [np.inf]]), scaling="none")
