"""PPR in memory, on disk and on Dask, side by side: python -m benchmarks.reports.store [NODES [REPEATS]]"""

import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from distributed import Client, LocalCluster

from benchmarks.graphs import power_law
from pprcore import approx_ppr_topk, open_ppr
from pprcore._helpers.threads import permitted_cores


def main(nodes: int = 1_000_000, repeats: int = 3) -> None:
    graph, seconds, expected = power_law(nodes), defaultdict(list), None
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=permitted_cores(), threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        for _ in range(repeats):
            with TemporaryDirectory() as folder:
                disk, both = Path(folder, "disk"), Path(folder, "both")
                ways = {
                    "threads, in memory": {},
                    "threads, on disk": {"out": disk},
                    "Dask, in memory": {"client": client},
                    "Dask, on disk": {"client": client, "out": both},
                }
                for name, options in (*ways.items(), ("open_ppr", None)):
                    start = time.perf_counter()
                    matrix = open_ppr(disk, graph) if options is None else approx_ppr_topk(graph, eps=1e-4, **options)
                    seconds[name].append(time.perf_counter() - start)
                    expected = matrix if expected is None else expected
                    for part in ("indptr", "indices", "data"):
                        if not np.array_equal(getattr(matrix, part), getattr(expected, part)):
                            raise SystemExit(f"{name}: {part} differs")
    print(f"{graph}, {expected.nnz:,} entries, equal in every way")
    for name, times in seconds.items():
        print(f"{name:20} {median(times):7.3f} s {median(times) / median(seconds['threads, in memory']):6.2f}×")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
