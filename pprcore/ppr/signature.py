"""Telling apart two releases of the push, whose rows must never meet in one result."""

import hashlib
from functools import cache

import numpy as np
from numpy.typing import NDArray

from pprcore.graph import Graph
from pprcore.ppr.push import Push

SAMPLE_ROWS = 32


def sample_of(sources: NDArray[np.int32]) -> NDArray[np.int32]:
    """A few evenly spaced sources, and so few of a short list that computing them twice costs little."""
    return sources[:: max(SAMPLE_ROWS, len(sources) // SAMPLE_ROWS + 1)].copy()


def push_signature(push: Push, sample: NDArray[np.int32]) -> str:
    """A digest of what the push computes, which unlike a version number cannot be left behind by a change.

    It covers two fixed graphs with every kind of node, and a sample of the job at hand, since a push may treat
    large graphs differently.
    """
    return hashlib.sha256(_fixed_digest(push.eps == "auto") + _digest(push, sample)).hexdigest()[:32]


@cache
def _fixed_digest(auto: bool) -> bytes:
    step = np.arange(400)
    tails, heads = step * 7 % 61, step**2 % 127 * (step % 5 > 0)  # a hub, leaves, sinks, loops and isolated nodes
    directed = Graph(np.array([tails, heads]), weights=1 + step % 11, num_nodes=128)
    undirected = Graph((directed.adjacency() + directed.adjacency().T) > 0)
    pushes = Push.checked(directed, 0.15, 1e-4, None, "col"), Push.checked(undirected, 0.25, 1e-3, 8, "sym")
    if auto:  # unfinished stores hold the digest, so that for a numeric eps must stay as it is
        pushes = Push.checked(directed, 0.15, "auto", 32, "col"), Push.checked(undirected, 0.25, "auto", 8, "sym")
    return b"".join(_digest(push, np.arange(128, dtype=np.int32)) for push in pushes)


def _digest(push: Push, sources: NDArray[np.int32]) -> bytes:
    digests = hashlib.sha256(), hashlib.sha256(), hashlib.sha256()  # one per array: the chunking must not matter
    for part in push.stream(sources, 1):
        for digest, array in zip(digests, part, strict=True):
            digest.update(np.asarray(array).data)
    return b"".join(digest.digest() for digest in digests)
