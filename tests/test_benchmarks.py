"""The comparison command, on made-up parts in a copy of its folder; its measure of precision, and what asv finds."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from processes import python

from pprcore import Graph

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
PART = """
from ..measure import Comparison

def comparisons():
    yield Comparison("{job}", "small", "A|B", 0.002, 0.001)
    yield Comparison("{job}", "large", "A|B", 0.5, 16.0, "same bits")
    {ending}
"""


def test_a_failed_part_is_reported_and_earlier_parts_are_kept(tmp_path):
    folder = tmp_path / "benchmarks" / "compare"
    folder.mkdir(parents=True)
    for path in [BENCHMARKS / "measure.py", *BENCHMARKS.glob("compare/_*.py")]:
        shutil.copy(path, folder.parent / path.relative_to(BENCHMARKS))
    (folder.parent / "__init__.py").touch()
    (folder / "good.py").write_text(PART.format(job="Sorting", ending=""))
    (folder / "bad.py").write_text(PART.format(job="Merging", ending="raise SystemExit(3)"))

    def compare(part):
        command = [sys.executable, "-m", "benchmarks.compare", part, "--out", "out"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    first, second = compare("good"), compare("bad")
    assert (first.returncode, second.returncode) == (0, 1), first.stderr
    assert "32×  Sorting, large: 500 ms against 16 s" in first.stdout
    assert "Failed: bad" in second.stderr
    page = (tmp_path / "out" / "speed.md").read_text()
    assert r"| Sorting | A\|B | 2 | 4.0× | 0.50× (small) | 32× (large) |" in page
    assert r"| large | A\|B | 500 ms | 16 s | 32× | same bits |" in page
    assert "## Merging" in page
    assert "bad stopped early" in page
    assert (tmp_path / "out" / "speed.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS.parent)


def test_precision_counts_the_right_nodes_among_the_top_k(importable):
    from benchmarks.precision import Judge

    path = Graph(sp.eye_array(6, k=1))
    rows = sp.csr_array([[0.5, 0.1, 0.3, 0, 0, 0], [0, 0, 0, 0, 0, 1]])
    assert Judge(path, np.array([0, 5]), k=2).precision(0, lambda eps, sources: rows) == (1 / 2 + 1) / 2


def test_a_peer_runs_at_the_largest_eps_that_is_as_precise(importable):
    pytest.importorskip("networkit")
    from benchmarks.compare import precompute
    from benchmarks.precision import SLACK, TOLERANCES

    case = precompute.Case("power-law-1000")
    peer, ours = precompute.NetworKit(case.graph, case.alpha).rows, case.judge.precision()
    eps = case.match(peer)[0]
    larger = TOLERANCES[TOLERANCES.index(eps) - 1]
    assert case.judge.precision(larger, peer) < ours - SLACK <= case.judge.precision(eps, peer)
    with pytest.raises(AssertionError, match="No eps reaches"):
        case.match(lambda eps, sources: peer(1e-2, sources))


def test_asv_discovers_only_benchmarks_that_it_can_call():
    pytest.importorskip("asv")
    printed = python(f"""
        import inspect, sys
        sys.path.insert(0, {str(BENCHMARKS.parent)!r})
        from asv_runner.discovery import disc_benchmarks
        for benchmark in disc_benchmarks({str(BENCHMARKS)!r}):
            inspect.signature(benchmark.func).bind(*benchmark.params)
            print(benchmark.name)
    """).split()
    assert "precompute.Precision.track_wrong" in printed
    assert not [name for name in printed if name.startswith(("compare.", "reports."))]
