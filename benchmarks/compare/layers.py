"""The torch layer beside PyG's: ``python -m benchmarks.compare layers``.

Both have 64 inputs. PyG, eager and compiled, has the same weights and takes the scores as ``edge_attr``.
Needs Linux and PPRGAT_DATA. For other shapes on Pubmed: ``python -m benchmarks.compare.layers 3x7 2x121``.
With ``--dgl``, the peer is DGL.
"""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.nn import GATConv, GATv2Conv

from backends.torch import Neighbors, PPRGATConv, PPRGATLayer
from pprcore import kernels, ppr_neighbors
from pprcore.neighbors import gcn_neighbors
from pprgat.datasets.dataset import undirected

from .. import graphs
from ..measure import Comparison, median_seconds

Shape = tuple[int, int]  # heads and channels

INPUTS = 64
#: The lead is smallest for the narrowest layers. Eager PyG takes over 4 GB at 256 channels in all.
SHAPES = (1, 3), (1, 7), (2, 3), (4, 8), (8, 8), (4, 16), (16, 3), (1, 41), (1, 121), (4, 64)
USUAL_SHAPES = (1, 7), (8, 8)
PEERS = "PyG eager", "PyG compiled"


def extra_peak_megabytes(call: Callable[[], object]) -> float:
    """How far resident memory rises during the call, once freed memory is back with the system."""

    def status(field: str) -> float:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1000

    kernels.attention.idle_tables.clear()  # so that the scratch kept between calls counts too
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


class DglLayer(torch.nn.Module):
    """DGL's layer with the weights of `ours`, and its graph in the formats that it reads."""

    def __init__(self, ours: PPRGATLayer, neighbors: Neighbors) -> None:
        super().__init__()
        os.environ["DGLBACKEND"] = "pytorch"
        import dgl

        self.graph = dgl.graph(neighbors.pairs()[::-1], num_nodes=neighbors.shape[0])
        self.graph.create_formats_()
        kind, own = dgl.nn.GATv2Conv if ours.v2 else dgl.nn.GATConv, ours.state_dict()
        self.conv = kind(INPUTS, ours.out_channels, ours.heads, allow_zero_in_degree=True)
        if ours.v2:
            names = [f"{side}.{part}" for side in ("src", "dst") for part in ("weight", "bias")]
            weights = {f"fc_{name}": own[f"lin_{name}"].t() for name in names} | {"attn": own["att"]}
        else:
            weights = {"fc.weight": own["lin_src.weight"].T, "bias": own["bias"]}
            weights |= {"attn_r": own["att"][:1], "attn_l": own["att"][1:]}
        self.conv.load_state_dict(weights)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.conv(self.graph, x).flatten(1)


def compare(
    name: str, matrix: sp.csr_array, shape: Shape, v2: bool, training: bool = True, peers: Sequence[str] = PEERS
) -> Iterator[Comparison]:
    """A forward and a backward pass, to x and the weights; or a forward pass alone."""
    torch.manual_seed(0)
    torch.compiler.reset()
    (heads, channels), neighbors = shape, Neighbors.from_csr(matrix)
    edges = torch.stack(neighbors.pairs()[::-1]), neighbors.scores[:, None]
    x, grad = torch.randn(matrix.shape[0], INPUTS, requires_grad=True), torch.randn(matrix.shape[0], heads * channels)
    conv = (GATv2Conv if v2 else GATConv)(INPUTS, channels, heads, edge_dim=1, add_self_loops=False)
    torch.nn.init.zeros_(conv.lin_edge.weight)  # the same work, and the result that DGL can give

    def step_of(module: Any, *graph: Any) -> Callable[[], list[torch.Tensor]]:
        @torch.set_grad_enabled(training)
        def step() -> list[torch.Tensor]:
            out = module(x, *graph)
            return [out.detach(), torch.autograd.grad(out, [x, *module.parameters()], grad)[0]] if training else [out]

        return step

    layer = PPRGATLayer.from_pyg(conv)
    ours, results = step_of(layer, neighbors), []
    our_results, our_memory = ours(), extra_peak_megabytes(ours)
    job = "torch layer, " + ("forward and backward" if training else "inference")
    case = f"{name}, {'v2' if v2 else 'v1'}, {heads} × {channels}"
    for peer in peers:
        if peer == "DGL":
            theirs = step_of(DglLayer(layer, neighbors))
        else:
            theirs = step_of(conv if peer == "PyG eager" else torch.compile(conv, dynamic=False), *edges)
        if peer != "PyG eager":
            theirs()  # compiles, or loads a library
        their_memory = extra_peak_megabytes(lambda step=theirs: results.append(step()))  # type: ignore[misc]
        for found, expected in zip(our_results, results.pop(), strict=True):
            # Rounding flips a few of the LeakyReLUs, so compare on average.
            if not (found - expected).abs().mean() < 1e-4 * expected.abs().mean():
                raise AssertionError(f"{job} disagrees with {peer} on {case}")
        their_seconds = median_seconds(theirs, 0.4)
        note = f"peak memory {our_memory:,.0f} MB against {their_memory:,.0f} MB"
        yield Comparison(job, case, peer, median_seconds(ours, 0.3), their_seconds, note)


def on_new_edges(name: str, matrix: sp.csr_array, shape: Shape) -> Comparison:
    """Inference on a shuffled ``edge_index`` that `PPRGATConv` has not seen, so that each call converts it."""
    torch.manual_seed(0)
    (heads, channels), neighbors, order = shape, Neighbors.from_csr(matrix), torch.randperm(matrix.nnz)
    edge_index, scores = torch.stack(neighbors.pairs()[::-1])[:, order], neighbors.scores[order, None]
    x, conv = torch.randn(matrix.shape[0], INPUTS), GATConv(INPUTS, channels, heads, edge_dim=1, add_self_loops=False)

    def step(module: Any) -> torch.Tensor:
        return module(x, edge_index.detach(), scores)  # a new tensor, which no cache knows

    ours, theirs = partial(step, PPRGATConv.from_pyg(conv)), partial(step, conv)
    with torch.no_grad():
        torch.testing.assert_close(ours(), theirs(), rtol=1e-4, atol=1e-4)
        seconds = median_seconds(ours, 0.3), median_seconds(theirs, 0.3)
    return Comparison("PPRGATConv, inference on new edges", f"{name}, v1, {heads} × {channels}", "PyG eager", *seconds)


def on_pubmed(shapes: Sequence[Shape], training: bool = True, peers: Sequence[str] = PEERS) -> Iterator[Comparison]:
    matrix = ppr_neighbors(graphs.load("pubmed"))
    for shape in shapes:
        for v2 in (False, True):
            yield from compare("Pubmed", matrix, shape, v2, training, peers)


def comparisons() -> Iterator[Comparison]:
    yield from on_pubmed(SHAPES)
    yield from on_pubmed(USUAL_SHAPES, training=False)
    small, pubmed = ppr_neighbors(graphs.power_law(100)), ppr_neighbors(graphs.load("pubmed"))
    for shape in USUAL_SHAPES:
        yield from compare("100 nodes", small, shape, v2=False)
        yield on_new_edges("100 nodes", small, shape)
        yield on_new_edges("Pubmed", pubmed, shape)
    # On a graph's own edges most rows are short, and the hubs' are long.
    star = undirected(np.column_stack([np.zeros(50_000, int), np.arange(1, 50_001)]), 50_001)
    for shape in USUAL_SHAPES:
        yield from compare("a star's 50,000 edges", gcn_neighbors(star), shape, v2=False)
    yield from compare("the edges of 1M nodes", gcn_neighbors(graphs.power_law(1_000_000)), (1, 7), v2=False)


if __name__ == "__main__":
    chosen = [(int(heads), int(width)) for heads, width in re.findall(r"(\d+)x(\d+)", " ".join(sys.argv[1:]))]
    for row in on_pubmed(chosen, peers=["DGL"] if "--dgl" in sys.argv else PEERS):
        print(f"{row.case}: {row.our_seconds * 1e3:.1f} ms, {row.ratio:.1f}× {row.peer}; {row.note}", flush=True)
