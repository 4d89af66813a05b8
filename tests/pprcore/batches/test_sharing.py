import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from pprcore.batches import NodeBatches


@pytest.mark.parametrize("rows", [1000, 10])
def test_a_worker_gets_the_mapped_values_after_another_file_took_their_name(tmp_path, rows):
    values, path = np.random.default_rng(0).random((1000, 256)), tmp_path / "x.npy"
    np.save(path, values)
    batches = NodeBatches(np.load(path, mmap_mode="r"), sp.eye_array(1000, format="csr"), None, None, 1)
    path.unlink()
    np.save(path, 1 - values[:rows])
    assert_array_equal(pickle.loads(ForkingPickler.dumps(batches)).features, values)
