"""Two trainings at once on the same cores, beside one after the other: ``python -m benchmarks.compare sharing``.

Each has a thread for every core, as it does by default. Needs PPRGAT_DATA, and a machine that is otherwise idle.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ..measure import Comparison

#: These print their own time, which leaves out the start-up.
FIT = """
import os, time, backends.torch
from pprgat import NodeClassifier, read_graph
data = read_graph(*[os.environ["PPRGAT_DATA"] + "/scoreboard/squirrel.npz"] * 3)
started = time.perf_counter()
NodeClassifier(effort="fast", device="cpu").fit(data)
print(time.perf_counter() - started)
"""
LAYER = """
import time, torch
from backends.torch import Neighbors, PPRGATLayer
from pprcore import ppr_neighbors
neighbors = Neighbors.from_csr(ppr_neighbors(torch.randint(2000, (2, 20_000)), num_nodes=2000))
layer, x = PPRGATLayer(64, 8, heads=8), torch.randn(2000, 64)
started = time.perf_counter()
for _ in range(1500):
    layer(x, neighbors).relu().sum().backward()
print(time.perf_counter() - started)
"""
CASES = {
    "`pprgat train citeseer`": ("-m", "pprgat", "train", "citeseer", "--device", "cpu"),
    "`fit` on Squirrel": ("-c", FIT),
    "a loop over the layer": ("-c", LAYER),
}


def _seconds(arguments: tuple[str, ...]) -> float:
    defaults = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "MKL_"))}
    started = time.perf_counter()
    result = subprocess.run([sys.executable, *arguments], env=defaults, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return float(result.stdout.split()[-1]) if arguments[0] == "-c" else time.perf_counter() - started


def comparisons() -> Iterator[Comparison]:
    _seconds(("-c", "import pprgat.training.torch_trainer; print(0)"))  # fills the disk cache
    for case, arguments in CASES.items():
        alone = _seconds(arguments)
        with ThreadPoolExecutor(2) as pool:
            together = max(pool.map(_seconds, [arguments] * 2))
        note = f"each takes {together / alone:.1f} times as long as one alone"
        yield Comparison("Two trainings at once", case, "one after the other", together, 2 * alone, note)
