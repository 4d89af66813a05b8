"""The torch layer beside DGL's, the fastest peer on a CPU: ``python -m benchmarks.compare dgl``.

DGL's layers have no term for the scores, so they do less work. docs/speed.md says how to install it.
"""

from collections.abc import Iterator
from importlib.util import find_spec

from ..measure import Comparison
from .layers import SHAPES, USUAL_SHAPES, on_pubmed


def comparisons() -> Iterator[Comparison]:
    if find_spec("dgl") is None:
        print("Skipped, since DGL is not installed: see docs/speed.md")
        return
    yield from on_pubmed(SHAPES, peers=["DGL"])
    yield from on_pubmed(USUAL_SHAPES, training=False, peers=["DGL"])
