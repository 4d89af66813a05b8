import sys

import pytest
from processes import python

from backends.torch import _compat


@pytest.mark.skipif(sys.platform != "linux" or not _compat.openmp_entry(), reason="needs torch's libgomp")
def test_spare_threads_are_held_only_for_a_while_and_only_under_contention():
    python("""
        import itertools, os, time, scipy.sparse as sp, torch
        from backends.torch import Neighbors, PPRGATLayer, threads

        def count():
            return len(os.listdir("/proc/self/task"))

        def wait_for(condition):
            deadline = time.monotonic() + 60
            while not condition():
                assert time.monotonic() < deadline
                time.sleep(0.01)

        torch.set_num_threads(2)
        threads.CHECK_SECONDS, threads.HOLD_SECONDS, threads._preemptions = 0.001, 0.5, lambda: 0
        layer, x, neighbors = PPRGATLayer(5, 3), torch.randn(9000, 5), Neighbors.from_csr(sp.eye_array(9000))
        expected = layer(x, neighbors)
        assert not threads._brake.holder.is_alive()
        before, threads._preemptions = count(), itertools.count(10**6, 10**6).__next__

        wait_for(lambda: torch.equal(layer(x, neighbors), expected) and count() >= before + 2)
        wait_for(lambda: count() == before)
        with threads.sharing_cores():
            wait_for(lambda: count() >= before + 3)
        wait_for(lambda: count() == before)
        assert torch.get_num_threads() == 2
    """)
