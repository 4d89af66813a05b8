import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import team_member
from numpy.testing import assert_allclose, assert_array_equal
from team_member import CASES, GRAPH, SHOWN, VALIDATION, X, Y

from pprgat import NodeClassifier


def torchrun(*arguments, folder):
    options = "--nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    result = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *options.split(), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", "CUDA_VISIBLE_DEVICES": ""},
    )
    assert result.returncode == 0, result.stderr
    return result


def test_two_processes_train_one_model(tmp_path):
    torchrun(team_member.__file__, tmp_path, folder=tmp_path)
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in range(2))
    for name in first:
        assert_array_equal(first[name], second[name])
    alone = NodeClassifier(**CASES["whole"]).fit(GRAPH, X, SHOWN, validation=VALIDATION)
    assert_allclose(first["whole"], alone.predict_proba(GRAPH, X), atol=1e-4)
    assert_allclose(first["whole history"], [list(check.values()) for check in alone.history_], atol=1e-4)
    assert first["uneven history"][-1, 0] < 500
    assert np.mean(first["uneven"].argmax(axis=1) == Y) > 0.6
    for part in ("labels", "graph", "features"):
        assert part in str(first[f"other {part}"]).partition("must have the same")[2]
    assert [path.name for path in tmp_path.glob("model-*")] == ["model-0"]
    for name in ("single", "mixed"):
        for size in (300, 64):
            assert_allclose(first[f"{name} in {size}"], first[f"{name} alone"], atol=1e-5)
        assert first[f"{name} rows"].tolist() == [2 * (64 + 64 + 44), 2 * (64 + 64)]
    assert "must have the same graph and features" in str(first["other features to predict"])


def test_the_command_prints_and_writes_once(tmp_path):
    np.savez(tmp_path / "all.npz", edges=np.array(GRAPH.nonzero()).T, features=X, labels=Y)
    command = "-m pprgat train --edges all.npz --out model --batch-size 50 --epochs 10 --json"
    result = torchrun(*command.split(), folder=tmp_path)
    assert json.loads(result.stdout)["test_score"] > 0.8
    assert (result.stderr.count("Read 300 nodes"), result.stderr.count("Training")) == (1, 1)
    assert len(pl.read_csv(tmp_path / "model" / "predictions.csv")) == 300
    result = torchrun("-m", "pprgat", "predict", "model", "--out", "again.csv", folder=tmp_path)
    assert result.stderr.count("Wrote 300 predictions") == 1
    assert pl.read_csv(tmp_path / "again.csv").equals(pl.read_csv(tmp_path / "model" / "predictions.csv").drop("split"))
