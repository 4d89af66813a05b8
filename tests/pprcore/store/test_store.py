import json
import mmap
import shutil
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import count
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
import scipy.sparse as sp
from ppr_jobs import assert_same_bits, contents, skewed_graph

from pprcore import Graph, LazyNeighbors, approx_ppr_topk, exact_ppr, open_ppr, store
from pprcore.ppr import signature
from pprcore.ppr.push import Push
from pprcore.store import format as store_format
from pprcore.store import reader
from pprcore.store import writer as store_writer

GRAPH = skewed_graph()
EXPECTED = approx_ppr_topk(GRAPH)
FIXTURE = Path(__file__).parents[2] / "fixtures" / "ppr-store-1"


class Crash(BaseException):
    pass


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """Many blocks and checkpoints on a small graph."""
    monkeypatch.setattr(store_format, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(store_writer, "CHECKPOINT_SECONDS", 0)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "ppr"


def run(folder, stop_at=None, **options):
    """Compute in parts of 200 rows, crash before row `stop_at`, and return the matrix and the rows computed."""
    whole, computed = Push.stream, []

    def stream(push, sources, workers):
        if len(sources) < 200:  # a sample
            yield from whole(push, sources, workers)
            return
        for start in range(0, len(sources), 200):
            if sources[start] == stop_at:
                raise Crash
            computed.extend(sources[start : start + 200])
            yield from push.rows(sources[start : start + 200])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Push, "stream", stream)
        return approx_ppr_topk(GRAPH, out=folder, **options), computed


def half_written(folder):
    with pytest.raises(Crash):
        run(folder, stop_at=400)
    assert store.read_header(folder).rows == 400


def assert_mapped(matrix):
    for array in (matrix.indptr, matrix.indices, matrix.data):
        assert not array.flags.writeable
        while isinstance(array, np.ndarray):
            array = array.base
        assert isinstance(array, mmap.mmap)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": None, "eps": 1e-3, "normalization": "sym", "workers": 1},
        {"k": 1, "alpha": 0.5, "normalization": "col"},
        {"sources": [599, 3, 3, 0]},
        {"sources": np.arange(600)[::-1], "progress": True},
    ],
)
def test_a_store_equals_the_result_in_memory(folder, options):
    expected = approx_ppr_topk(GRAPH, **options)
    for matrix in approx_ppr_topk(GRAPH, out=str(folder), **options), open_ppr(folder, GRAPH.adjacency()):
        assert isinstance(matrix, sp.csr_array)
        assert_same_bits(matrix, expected)
        assert_mapped(matrix)
    assert_same_bits(matrix[[1, 0]], expected[[1, 0]])
    np.testing.assert_array_equal(matrix @ np.arange(600), expected @ np.arange(600))
    header = store.read_header(folder)
    assert (header.alpha, header.k) == (options.get("alpha", 0.25), options.get("k", 32) or 600)
    assert header.all_sources == ("sources" not in options)
    np.testing.assert_array_equal(store.read_sources(folder), options.get("sources", range(600)))
    assert store.read_ids(folder) is None


@pytest.mark.parametrize(("graph", "sources"), [(GRAPH, []), (sp.csr_array((0, 0)), None)])
def test_a_store_without_rows(folder, graph, sources):
    approx_ppr_topk(graph, sources=sources, out=folder)
    assert_same_bits(open_ppr(folder, graph), approx_ppr_topk(graph, sources=sources))


def test_a_mapped_graph_streams_in_memory_that_does_not_follow_the_output(tmp_path, monkeypatch):
    monkeypatch.undo()
    skewed_graph(2000).save(tmp_path / "graph")
    graph = Graph.open(tmp_path / "graph")
    tracemalloc.start()
    matrix = approx_ppr_topk(graph, k=None, sources=np.tile(np.arange(2000), 3), workers=1, out=tmp_path / "ppr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * matrix.nnz / 5


def test_a_finished_store_is_reused_untouched(folder):
    run(folder)
    (folder / "ppr.lock").unlink()
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    matrix, computed = run(folder)
    assert_same_bits(matrix, EXPECTED)
    assert (computed, contents(folder)) == ([], before)


def test_a_resumed_run_computes_only_the_rest_and_leaves_the_same_files(folder, tmp_path):
    half_written(folder)
    with pytest.raises(ValueError, match="unfinished, with 400 of 600 rows"):
        open_ppr(folder)
    for name in ("scores.float32", "indptr.int32", "indices.int64", ".0123abcd.ppr.json"):
        with (folder / name).open("ab") as file:
            file.write(b"what a kill leaves")
    matrix, computed = run(folder)
    assert computed == list(range(400, 600))
    assert_same_bits(matrix, EXPECTED)
    approx_ppr_topk(GRAPH, out=tmp_path / "whole")
    assert contents(folder) == contents(tmp_path / "whole")


def test_a_crash_at_any_step_is_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(store_writer, "MAX_INT32_ENTRIES", EXPECTED.nnz // 2)
    monkeypatch.setattr(store_format, "BLOCK_BYTES", 2**15)
    run(tmp_path / "whole")
    steps = (store_writer.Writer, "_append"), (store_writer.Writer, "_drop_unused_index_files"), (Path, "write_bytes")
    for last in count():
        calls, folder = count(), tmp_path / str(last)

        def crashing(function, calls=calls, last=last):
            def wrapped(*arguments):
                if next(calls) == last:
                    raise Crash
                return function(*arguments)

            return wrapped

        with monkeypatch.context() as patch:
            for owner, name in (*steps, (store_format, "write_header")):
                patch.setattr(owner, name, crashing(getattr(owner, name)))
            try:
                run(folder)
                break
            except Crash:
                pass
        with pytest.raises((ValueError, FileNotFoundError), match=r"unfinished|has no ppr\.json"):
            open_ppr(folder)
        run(folder)
        assert contents(folder) == contents(tmp_path / "whole")
    assert last > 20


def test_a_running_store_is_locked_and_a_killed_one_resumes(folder, tmp_path):
    GRAPH.save(tmp_path / "graph")
    code = """
        import sys, time
        from pprcore import Graph, approx_ppr_topk
        from pprcore.store import writer as store_writer

        append = store_writer.Writer._append

        def stalling(writer, name, values):
            if name == "scores.float32" and writer.header.rows:
                print("between two files", flush=True)
                time.sleep(300)
            append(writer, name, values)

        store_writer.CHECKPOINT_SECONDS, store_writer.Writer._append = 0, stalling
        approx_ppr_topk(Graph.open(sys.argv[1]), sources=list(range(600)) * 20, out=sys.argv[2])
    """
    sources = list(range(600)) * 20
    with subprocess.Popen(
        [sys.executable, "-c", dedent(code), tmp_path / "graph", folder], stdout=subprocess.PIPE
    ) as child:
        try:
            assert child.stdout.readline() == b"between two files\n"
            before = contents(folder)
            with pytest.raises(BlockingIOError, match="Another run is writing"):
                approx_ppr_topk(GRAPH, sources=sources, out=folder)
            assert contents(folder) == before
        finally:
            child.send_signal(signal.SIGKILL)
    assert child.returncode == -signal.SIGKILL
    assert 0 < store.read_header(folder).rows < len(sources)
    assert_same_bits(approx_ppr_topk(GRAPH, sources=sources, out=folder), EXPECTED[sources])


@pytest.mark.parametrize("make", [run, half_written])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": 0.2}, "alpha = 0.25, not 0.2"),
        ({"eps": 1e-3}, "eps = 'auto', not 0.001"),
        ({"k": 8}, "k = 32, not 8"),
        ({"normalization": "sym"}, "normalization = 'row', not 'sym'"),
        ({"sources": np.arange(600)[::-1]}, "other sources"),
        ({"graph": skewed_graph(601)}, "600 nodes, not 601"),
        ({"graph": GRAPH.adjacency().sqrt()}, "other edges or weights"),
    ],
)
def test_the_store_of_another_job_is_refused_and_kept(folder, make, change, message):
    make(folder)
    before = contents(folder)
    with pytest.raises(ValueError, match=message):
        approx_ppr_topk(**{"graph": GRAPH, **change}, out=folder)
    if "graph" in change:
        with pytest.raises(ValueError, match=message):
            open_ppr(folder, change["graph"])
    assert contents(folder) == before


@pytest.mark.parametrize("changed_nodes", [128, 600], ids=["small graphs", "this graph"])
def test_two_pushes_are_never_mixed(folder, tmp_path, monkeypatch, changed_nodes):
    half_written(folder)
    run(tmp_path / "whole")
    stream = Push.stream

    def rounding_otherwise(push, sources, workers):
        for part in stream(push, sources, workers):
            yield part._replace(scores=np.nextafter(part.scores, 0)) if push.graph.num_nodes == changed_nodes else part

    monkeypatch.setattr(Push, "stream", rounding_otherwise)
    monkeypatch.setattr(signature, "_fixed_digest", signature._fixed_digest.__wrapped__)
    with pytest.raises(ValueError, match="push gives other bits"):
        approx_ppr_topk(GRAPH, out=folder)
    assert_same_bits(approx_ppr_topk(GRAPH, out=tmp_path / "whole"), EXPECTED)


def flip(path):
    data = bytearray(path.read_bytes())
    data[-5] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["indptr.int32", "indices.int32", "scores.float32", "sources.int32"])
@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (flip, "checksum"),
        (Path.unlink, "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4]), "bytes, not"),
        (lambda path: path.write_bytes(path.read_bytes() + bytes(4)), "bytes, not"),
    ],
)
def test_damage_is_named(folder, name, harm, cause):
    options = {"sources": np.arange(1, 300), "out": folder}
    approx_ppr_topk(GRAPH, **options)
    harm(folder / name)
    for call in (lambda: open_ppr(folder), lambda: approx_ppr_topk(GRAPH, **options)):
        with pytest.raises(ValueError, match=f"damaged: .*{name}.*{cause}"):
            call()


def test_damaged_rows_are_not_resumed(folder):
    half_written(folder)
    flip(folder / "scores.float32")
    with pytest.raises(ValueError, match=r"damaged: .*scores\.float32"):
        run(folder)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:100], "not a store's header"),
        (lambda text: "[]", "not a store's header"),
        (lambda text: text.replace('"alpha": 0.25', '"alpha": 0.15'), "ppr.json does not match its checksum"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "format version 3.*upgrade"),
    ],
)
def test_a_bad_header_is_refused_and_kept(folder, edit, message):
    run(folder)
    (folder / "ppr.json").write_text(edit((folder / "ppr.json").read_text()))
    before = contents(folder)
    for call in (open_ppr, run):
        with pytest.raises(ValueError, match=message):
            call(folder)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [("indices.int32", 600, "out of range"), ("indices.int32", -1, "out of range"), ("indptr.int32", 10**6, "rise")],
)
def test_right_checksums_do_not_excuse_a_wrong_structure(folder, name, value, cause):
    run(folder)
    header, array = store.read_header(folder), np.fromfile(folder / name, "<i4")
    array[7] = value
    array.tofile(folder / name)
    header.files[name] = store_format.describe(array, header.block_bytes)
    store_format.write_header(folder, header)
    with pytest.raises(ValueError, match=cause):
        open_ppr(folder)
    store_format.write_header(folder, replace(header, entries=5))
    with pytest.raises(ValueError, match="do not fit together"):
        open_ppr(folder)


@pytest.mark.parametrize("name", ["notes.txt", "scores.float32", "ppr.json"])
def test_other_files_are_never_touched(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises((FileExistsError, ValueError), match=f"not a PPR store.*{name}"):
        run(tmp_path)
    with pytest.raises(FileExistsError, match="is a file"):
        run(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="no such folder"):
        open_ppr(tmp_path / "absent")
    assert contents(tmp_path) == {name: b"{}"}


def test_a_store_that_the_disk_cannot_hold_is_refused_first(folder, monkeypatch):
    usage = shutil.disk_usage(folder.parent)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=10_000))
        with pytest.raises(OSError, match="GiB are free"):
            run(folder, sources=range(500))
    assert_same_bits(approx_ppr_topk(GRAPH, k=8, out=folder), approx_ppr_topk(GRAPH, k=8))
    assert "sources.int32" not in contents(folder)


@pytest.mark.parametrize("room", [0, EXPECTED.nnz - 1, EXPECTED.nnz])
def test_indices_widen_when_the_entries_need_it(folder, monkeypatch, room):
    monkeypatch.setattr(store_writer, "MAX_INT32_ENTRIES", room)
    run(folder)
    matrix, kind = open_ppr(folder), "int64" if room < EXPECTED.nnz else "int32"
    assert_mapped(matrix)
    assert matrix.indptr.dtype == matrix.indices.dtype == kind
    assert {name for name in contents(folder) if name.startswith("ind")} == {f"indptr.{kind}", f"indices.{kind}"}
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(matrix, name), getattr(EXPECTED, name))


def test_more_than_two_billion_entries_are_mapped_without_a_copy(folder):
    """The files are mostly holes, and their checksums are skipped: they would take 26 GB of reading."""
    run(folder)
    hole, files = 2**31, {}
    indptr = np.r_[0, EXPECTED.indptr[1:].astype("<i8") + hole]
    arrays = {"indptr.int64": indptr, "indices.int64": EXPECTED.indices.astype("<i8"), "scores.float32": EXPECTED.data}
    for name, array in arrays.items():
        with (folder / name).open("wb") as file:
            file.seek(0 if array is indptr else hole * array.itemsize)
            file.write(array.tobytes())
            files[name] = {"bytes": file.tell()}
    matrix = reader.matrix_of(folder, replace(store.read_header(folder), index_type="int64", files=files))
    assert_mapped(matrix)
    assert matrix.nnz == hole + EXPECTED.nnz
    np.testing.assert_array_equal(matrix[[599, 5]].toarray(), EXPECTED[[599, 5]].toarray())
    shutil.rmtree(folder)


def test_a_store_of_format_1_still_opens():
    """Never regenerate the fixture. It is `pprgat ppr` with --directed --eps 1e-9 --k 3 --sources d,a,é."""
    edges = np.array([[0, 0, 1, 2, 2, 3], [1, 2, 2, 0, 4, 0]])
    graph = Graph(edges, weights=[2, 1, 1, 1, 3, 1])
    matrix, header = open_ppr(FIXTURE, graph), store.read_header(FIXTURE)
    assert (header.alpha, header.eps, header.k, header.normalization) == (0.25, 1e-9, 3, "row")
    assert store.read_ids(FIXTURE) == ["a", "b", "c", "d", "é"]
    assert store.read_sources(FIXTURE).tolist() == [3, 0, 4]
    exact = exact_ppr(graph, sources=[3, 0, 4])
    exact[exact < np.sort(exact)[:, [-3]]] = 0
    np.testing.assert_allclose(matrix.toarray(), exact, atol=1e-7)
    assert matrix.data.tobytes() == (FIXTURE / "scores.float32").read_bytes()


def test_a_store_of_format_2_still_opens():
    """Never regenerate the fixture. It is `pprgat ppr` with --directed --k 3 --personalization."""
    fixture = FIXTURE.with_name("ppr-store-2")
    graph = Graph(np.array([[0, 0, 1, 2, 2, 3], [1, 2, 2, 0, 4, 0]]), weights=[2, 1, 1, 1, 3, 1])
    assert (store.read_header(fixture).eps, store.read_queries(fixture)) == ("auto", ["pair", "lone"])
    exact = exact_ppr(graph, personalization=[[1, 0, 0, 3, 0], [0, 0, 0, 0, 1]])
    exact[exact < np.sort(exact)[:, [-3]]] = 0
    np.testing.assert_allclose(open_ppr(fixture, graph).toarray(), exact, atol=1e-3)


def test_a_numeric_eps_keeps_the_header_of_release_0_2(folder):
    """So that this release resumes the stores that that one began."""
    graph = Graph(np.array([[0, 0, 1, 2, 2, 3], [1, 2, 2, 0, 4, 0]]), weights=[2, 1, 1, 1, 3, 1])
    approx_ppr_topk(graph, eps=1e-9, k=3, sources=[3, 0, 4], out=folder)
    ours, released = (json.loads((place / "ppr.json").read_text()) for place in (folder, FIXTURE))
    assert (ours.keys(), ours["version"], ours["push"]) == (released.keys(), 1, released["push"])


def test_lazy_neighbors_take_the_eps_of_a_store_unless_they_are_given_one(folder):
    stored = approx_ppr_topk(GRAPH, eps=1e-3, normalization="sym", out=folder)
    neighbors = LazyNeighbors(GRAPH, store=folder)
    assert (neighbors.eps, LazyNeighbors(GRAPH).eps, LazyNeighbors(GRAPH, k=None).eps) == (1e-3, "auto", 1e-4)
    assert_same_bits(neighbors.take(np.arange(600)), stored)
    with pytest.raises(ValueError, match=r"eps = 0\.001, not 0\.0001"):
        LazyNeighbors(GRAPH, eps=1e-4, store=folder)
