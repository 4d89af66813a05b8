"""How predictions are scored, whichever backend made them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def score(logits: NDArray[Any], labels: NDArray[Any]) -> float:
    """Accuracy for class indices (nodes,); micro-F1 for a 0/1 matrix (nodes, labels)."""
    if labels.ndim == 1:
        return float(np.mean(logits.argmax(axis=1) == labels))
    predicted, actual = logits > 0, labels > 0
    positives = np.count_nonzero(predicted) + np.count_nonzero(actual)
    return float(2 * np.count_nonzero(predicted & actual) / positives) if positives else 1.0
