import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pprcore.neighbors.grouping import group_by_row


@given(st.lists(st.integers(0, 6)))
def test_it_is_a_stable_sort(rows):
    rows = np.array(rows, np.int64)[::-1]
    indptr, order = group_by_row(rows, 8)
    assert_array_equal(order, rows.argsort(kind="stable"))
    assert_array_equal(indptr, [(rows < row).sum() for row in range(9)])


def test_more_entries_than_the_order_can_count_are_refused():
    with pytest.raises(ValueError, match="2,147,483,648 entries"):
        group_by_row(np.broadcast_to(0, 2**31), 1)
