import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pprgat.reading.ids import factorize, look_alikes, positions

SPELLINGS = st.sampled_from(
    ["0", "1", "7", "10", "999", "007", "+7", "-0", "-7", "7.0", "\u0667", "5000", "2" * 10, "a", "é"]
)


@given(st.lists(SPELLINGS, min_size=1, max_size=6), st.lists(SPELLINGS, max_size=6))
def test_ids_are_ordered_and_found_as_text(names, wanted):
    expected = sorted(set(names), key=lambda name: (len(name.encode()), name.encode()))
    ids, places = factorize([pl.Series(names)])
    assert (ids.to_list(), places.tolist()) == (expected, [expected.index(name) for name in names])
    found = positions(pl.Series(wanted, dtype=pl.String), ids)
    assert found.tolist() == [expected.index(name) if name in expected else -1 for name in wanted]


@pytest.mark.parametrize("numbers", [[3, 10, 3], [3, -1, 3], [3, 2**40, 3]])
def test_integer_ids_count_as_their_text(numbers):
    ids, places = factorize([pl.Series(numbers)])
    assert (ids.to_list(), places.tolist()) == (["3", str(numbers[1])], [0, 1, 0])


def test_many_names_are_numbered_as_their_order_says():
    numbers = np.random.default_rng(0).integers(20_000, size=30_000)
    ids, places = factorize([pl.Series([f"a name that is long {number}" for number in numbers])])
    distinct, expected = np.unique(numbers, return_inverse=True)
    assert ids.to_list() == [f"a name that is long {number}" for number in distinct]
    np.testing.assert_array_equal(places, expected)


@pytest.mark.parametrize("pair", [["dog", "dOg"], ["dog", "dog."], ["7", "07"], ["1000", "1e+3"], ["fi", "\ufb01"]])
def test_each_kind_of_look_alike_is_found(pair):
    assert look_alikes(pl.Series([*pair, "8"])).to_list() == pair
