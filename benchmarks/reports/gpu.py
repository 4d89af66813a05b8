"""The Triton kernels beside eager and compiled PyG, in one run on one GPU: ``python -m benchmarks.reports.gpu``."""

import gc
import math
import sys
from functools import partial
from itertools import product

import torch

from backends.torch import PPRGATLayer

from .. import gpu
from ..measure import median_seconds


def milliseconds(step: gpu.Step) -> float:
    """Wall time, so the cost of launching counts."""
    for _ in range(1 if gpu.REHEARSAL else 3):
        gpu.finish(step)
    return 1e3 * median_seconds(partial(gpu.finish, step), *((0, 1) if gpu.REHEARSAL else (0.5, 5)))


def copy_bytes_per_millisecond() -> float:
    source, copy = torch.zeros(2, 2**10 if gpu.REHEARSAL else 2**28, device=gpu.DEVICE)
    return 2 * source.nbytes / milliseconds(lambda: copy.copy_(source))


def gathered_bytes(entries: int, v2: bool) -> int:
    """Three passes read each entry and a table's row. The last also reads its records and, in v2, a second row."""
    return entries * (3 * 8 + (3 + v2) * gpu.HEADS * gpu.CHANNELS * 4 + gpu.HEADS * 16)


def time_and_memory(step: gpu.Step) -> tuple[float, float]:
    """NaN if the step does not fit."""
    gc.collect()
    torch.cuda.empty_cache()
    try:
        return milliseconds(step), gpu.extra_peak_megabytes(step)
    except torch.OutOfMemoryError:
        return math.nan, math.nan


def peer_steps(ours: gpu.Layer, v2: bool) -> list[gpu.Step]:
    """PyG's eager and compiled layer, after checking that ours gives the same output from its weights."""
    from torch_geometric.nn import GATConv, GATv2Conv

    sizes = gpu.INPUTS, gpu.CHANNELS, gpu.HEADS
    conv = (GATv2Conv if v2 else GATConv)(*sizes, edge_dim=1, add_self_loops=False).to(gpu.DEVICE)
    edges, scores = torch.stack(ours.neighbors.pairs()[::-1]), ours.neighbors.scores[:, None]
    rows = min(len(ours.x), 20_000)  # so that the check fits where PyG's whole step does not
    entries = int(ours.neighbors.indptr[rows])
    with torch.no_grad():
        found = PPRGATLayer.from_pyg(conv, kernel="triton")(ours.x, ours.neighbors)
        expected = conv(ours.x, edges[:, :entries], scores[:entries])
    torch.testing.assert_close(found[:rows], expected[:rows], rtol=1e-3, atol=1e-3)
    torch.compiler.reset()
    return [gpu.layer_step(module, ours.x, edges, scores) for module in (conv, torch.compile(conv, dynamic=False))]


def compare_layer(nodes: int, v2: bool, bandwidth: float) -> None:
    ours, half = gpu.Layer(), gpu.Layer()
    ours.setup(nodes, v2, "triton", "float32")
    half.setup(nodes, v2, "triton", "bfloat16")
    (plain, memory), in_half = time_and_memory(ours.step), milliseconds(half.step)
    replay = milliseconds(gpu.replayed(ours.step))
    (eager, eager_memory), (compiled, compiled_memory) = map(time_and_memory, peer_steps(ours, v2))
    share = gathered_bytes(len(ours.neighbors.indices), v2) / replay / bandwidth
    print(
        f"| {nodes:,} | v{1 + v2} | {plain:.2f} | {replay:.2f} | {in_half:.2f} | {eager:.2f} ({eager / plain:.1f}×) "
        f"| {compiled:.2f} ({compiled / plain:.1f}×) | {memory:.0f} / {eager_memory:.0f} / {compiled_memory:.0f} "
        f"| {share:.0%} |",
        flush=True,
    )


def main() -> None:
    if not (gpu.REHEARSAL or torch.cuda.is_available()):
        sys.exit("There is no CUDA GPU. TRITON_INTERPRET=1 rehearses on the CPU.")
    bandwidth = copy_bytes_per_millisecond()
    card = "A rehearsal on the CPU, whose figures mean nothing" if gpu.REHEARSAL else torch.cuda.get_device_name()
    print(f"{card}; torch {torch.__version__}; a copy moves {bandwidth / 1e6:.0f} GB/s. nan is out of memory.\n")
    print(
        "| Nodes | Score | Ours, ms | Replayed | bfloat16 | Eager PyG | Compiled PyG "
        "| Extra MB: ours / eager / compiled | Share of bandwidth |\n|--:|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    for nodes, v2 in product(gpu.SIZES, (False, True)):
        compare_layer(nodes, v2, bandwidth)
    print("\n| Training step | CUDA graph | ms | Extra MB |\n|---|---|--:|--:|")
    for kernel, as_graph in product(*gpu.Training.params):
        training = gpu.Training()
        training.setup(kernel, as_graph)
        time, memory = milliseconds(training.step), training.track_extra_peak_megabytes()
        print(f"| {kernel} | {'yes' if as_graph else 'no'} | {time:.2f} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
