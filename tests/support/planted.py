"""Small generated graphs with planted classes."""

import numpy as np
import scipy.sparse as sp


def planted(nodes=300, seed=0, within=0.85, signal=1.0, shares=(1 / 3, 1 / 3, 1 / 3)):
    """A symmetric matrix, dense features, and classes. `within` of the edges stay inside a class."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), nodes, p=shares)
    sources = np.repeat(np.arange(nodes), 4)
    inside = [random.choice(np.flatnonzero(labels == labels[source])) for source in sources]
    targets = np.where(random.random(len(sources)) < within, inside, random.integers(nodes, size=len(sources)))
    edges = sp.csr_array((np.ones(len(sources)), (sources, targets)), shape=(nodes, nodes))
    features = random.standard_normal((nodes, 6))
    features[np.arange(nodes), labels] += signal
    return ((edges + edges.T) > 0).astype(float), features.astype(np.float32), labels


def hide(labels, keep=2):
    """The labels of every `keep`-th node and -1 elsewhere; and the mask of the hidden ones."""
    hidden = np.arange(len(labels)) % keep > 0
    shown = labels.copy()
    shown[hidden] = -1
    return shown, hidden
