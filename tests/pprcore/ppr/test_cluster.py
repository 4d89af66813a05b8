"""On a real cluster of worker processes, on loopback."""

import os
import signal
import time

import numpy as np
import pytest
from ppr_jobs import assert_same_bits, contents, loopback_client, skewed_graph
from processes import python

from pprcore import Graph, approx_ppr_topk, open_ppr, store
from pprcore.ppr import topk
from pprcore.ppr.push import Push
from pprcore.store import writer as store_writer

distributed = pytest.importorskip("distributed")

from pprcore.ppr import cluster  # noqa: E402

GRAPH = skewed_graph(3000)
EXPECTED = approx_ppr_topk(GRAPH)


@pytest.fixture(scope="module")
def shared_client():
    with loopback_client(workers=2, threads=2) as client:
        yield client


@pytest.fixture
def client(shared_client, monkeypatch):
    monkeypatch.setattr(cluster, "TASK_ENTRIES", 32 * 50)
    shared_client.wait_for_workers(2, timeout=120)
    yield shared_client
    wait_until(lambda: not shared_client.who_has())  # a job leaves nothing behind, however it ends


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def receivers(client, monkeypatch):
    """The workers that were sent the graph, with repeats."""
    scatter, sent = client.scatter, []

    def recording(data, workers):
        futures = scatter(data, workers=workers)
        sent.extend(workers)
        return futures

    monkeypatch.setattr(client, "scatter", recording)
    return sent


def midway(monkeypatch, action):
    """Call `action` once, when some parts of the result have arrived."""
    counted, actions = topk._counted, [action]

    def interrupted(parts, advance):
        for number, part in enumerate(counted(parts, advance)):
            if number == 10 and actions:
                actions.pop()()
            yield part

    monkeypatch.setattr(topk, "_counted", interrupted)


@pytest.mark.parametrize(
    "options",
    [
        {"k": None, "sources": np.arange(90), "normalization": "sym"},
        {"sources": [2999, 4, 4], "k": 2},
        {"sources": []},
        {"personalization": GRAPH.adjacency()[:90]},
    ],
)
def test_the_result_equals_that_of_threads(client, options):
    assert_same_bits(approx_ppr_topk(GRAPH, client=client, **options), approx_ppr_topk(GRAPH, **options))


def test_each_worker_gets_the_graph_once_and_few_results_wait(client, receivers, monkeypatch, tmp_path):
    def idle():
        wait_until(lambda: not any(client.processing().values()))
        client.amm.run_once()  # which drops every copy of a key but one
        wait_until(lambda: len(client.who_has()) <= 2 + 4 * cluster.TASKS_PER_THREAD)  # releases are sent in batches
        held = client.run(lambda dask_worker: [copy for key, copy in dask_worker.data.items() if "graph" in key])
        assert list(map(len, held.values())) == [1, 1]

    midway(monkeypatch, idle)
    GRAPH.save(tmp_path)
    assert_same_bits(approx_ppr_topk(Graph.open(tmp_path), client=client), EXPECTED)
    assert sorted(receivers) == sorted(client.nthreads())


@pytest.mark.parametrize("victims", [1, 2])
def test_workers_killed_midway_change_no_bit(client, receivers, monkeypatch, tmp_path, victims):
    processes = client.run(os.getpid)
    killed = list(processes)[:victims]

    def kill():
        for address in killed:
            os.kill(processes[address], signal.SIGKILL)
        wait_until(lambda: len(client.nthreads().keys() - killed) == 2)

    midway(monkeypatch, kill)
    approx_ppr_topk(GRAPH, client=client, out=tmp_path / "dask")
    assert_same_bits(open_ppr(tmp_path / "dask", GRAPH), EXPECTED)
    assert sorted(receivers) == sorted({*killed, *client.nthreads()})


def test_threads_or_a_cluster_resume_what_a_cluster_began(client, monkeypatch, tmp_path):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(store_writer, "CHECKPOINT_SECONDS", 0)
    sources = np.arange(1000)
    approx_ppr_topk(GRAPH, sources=sources, out=tmp_path / "whole")
    for name, second in ("threads", None), ("cluster", client):
        with monkeypatch.context() as patch:
            midway(patch, interrupt)
            with pytest.raises(KeyboardInterrupt):
                approx_ppr_topk(GRAPH, sources=sources, client=client, out=tmp_path / name)
        assert 0 < store.read_header(tmp_path / name).rows < 1000
        approx_ppr_topk(GRAPH, sources=sources, client=second, out=tmp_path / name)
        assert contents(tmp_path / name) == contents(tmp_path / "whole")


def test_a_worker_with_another_push_is_refused(client, monkeypatch):
    stream = Push.stream  # only this process is changed
    monkeypatch.setattr(Push, "stream", lambda *job: (part._replace(scores=part.scores / 2) for part in stream(*job)))
    with pytest.raises(ValueError, match=r"push of worker tcp://127\.0\.0\.1:\d+ gives other bits"):
        approx_ppr_topk(GRAPH, client=client)


def test_a_graph_that_no_worker_keeps_ends_the_job(client, monkeypatch):
    def failing(data, workers):
        raise ConnectionResetError

    monkeypatch.setattr(client, "scatter", failing)
    with pytest.raises(OSError, match="lack of memory for the graph"):
        approx_ppr_topk(GRAPH, client=client)


def test_a_closed_client_ends_the_job(client, monkeypatch):
    with distributed.Client(client.scheduler.address, set_as_default=False) as second:
        midway(monkeypatch, second.close)
        with pytest.raises(ConnectionError, match="scheduler was lost"):
            approx_ppr_topk(GRAPH, client=second)
        with pytest.raises(ValueError, match="client is closed"):
            approx_ppr_topk(GRAPH, client=second)


def test_an_address_is_no_client():
    with pytest.raises(TypeError, match=r"must be a dask\.distributed\.Client, not str"):
        approx_ppr_topk(GRAPH, client="tcp://127.0.0.1:8786")


def test_dask_is_loaded_only_when_needed_and_its_extra_is_named():
    printed = python("""
        import sys
        sys.modules["distributed"] = None
        from pprcore import approx_ppr_topk
        try:
            approx_ppr_topk([[0.0]], client=object())
        except ModuleNotFoundError as error:
            print(error)
    """)
    assert "`dask` extra" in printed
