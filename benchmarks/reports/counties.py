"""`NodeRegressor` with its defaults on the US counties: ``python -m benchmarks.reports.counties``. Needs PPRGAT_DATA.

Each column is predicted from the other six, over random 60/20/20 splits.
"""

import argparse
import time

import numpy as np
import polars as pl
from sklearn.metrics import r2_score

from pprgat import NodeRegressor, read_graph
from pprgat.datasets.files import user_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=["income", "education", "unemployment", "election"])
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    if (folder := user_folder("counties")) is None:
        raise SystemExit("set PPRGAT_DATA to measure on the counties")
    table = pl.read_csv(folder / "nodes.csv")
    data = read_graph(folder / "edges.csv", table, note=lambda text: None)
    print("| Target | Test R² | In the 90% interval | Seconds |\n|---|--:|--:|--:|")
    for target in arguments.targets:
        actual, features, rows = data.features[target].to_numpy(), data.features.drop(target), []
        for seed in range(arguments.splits):
            known = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isnan(actual)))
            _, val, test = np.split(known, [len(known) * 3 // 5, len(known) * 4 // 5])
            shown, started = actual.copy(), time.perf_counter()
            shown[test] = np.nan
            model = NodeRegressor(random_state=seed, fill_missing=True, device="cpu")
            model.fit(data.graph, features, shown, validation=val)
            _, predicted, low, high = model.predict_table(data.graph, features)[test].to_numpy().T.astype(float)
            inside = np.mean((low <= actual[test]) & (actual[test] <= high))
            rows.append((r2_score(actual[test], predicted), inside, time.perf_counter() - started))
        print("| {} | {:.3f} | {:.1%} | {:.1f} |".format(target, *np.mean(rows, axis=0)), flush=True)


if __name__ == "__main__":
    main()
