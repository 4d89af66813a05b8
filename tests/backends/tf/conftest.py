import keras
import numpy as np
import pytest
from strategies import random_graph

from pprcore import ppr_neighbors


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture
def ppr():
    return ppr_neighbors(random_graph(30, 60), num_nodes=30, k=8)


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal((30, 5), np.float32)
