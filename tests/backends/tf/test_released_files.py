"""Models that version 0.2.0 saved after one training step, with the outputs that it computed."""

from pathlib import Path

import keras
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from backends.tf import Neighbors

FOLDER = Path(__file__).parents[2] / "fixtures/keras-0.2.0"


@pytest.mark.parametrize("name", ["functional", "ready"])
def test_a_keras_file_opens_whole_and_gives_the_same_outputs(name):
    model, saved = keras.saving.load_model(FOLDER / f"{name}.keras"), np.load(FOLDER / "outputs.npz")
    assert_allclose(model((saved["x"], Neighbors.from_csr(sp.csr_array(saved["ppr"])))), saved[name], atol=1e-5)
    assert int(model.optimizer.iterations) == 1
