import json
import pickle
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import networkx as nx
import numpy as np
import pooch
import pytest
from numpy.testing import assert_array_equal

from pprgat import datasets
from pprgat.datasets import planetoid


def edge_set(graph):
    return set(zip(*graph.adjacency().nonzero(), strict=True))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder that stands in for the download site, with an empty cache and no PPRGAT_DATA."""
    site = tmp_path / "site"
    site.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(planetoid, "URL", f"http://127.0.0.1:{httpd.server_port}/")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.delenv("PPRGAT_DATA", raising=False)
        yield site
        httpd.shutdown()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["cora", "citeseer", "pubmed"])
def test_planetoid_matches_pyg(name, data_folder):
    from torch_geometric.io import read_planetoid_data

    expected, found = read_planetoid_data(str(data_folder / "planetoid"), name), datasets.load(name)
    assert_array_equal(found.features.toarray(), expected.x)
    assert edge_set(found.graph) == set(map(tuple, expected.edge_index.T.tolist()))
    for split in ("train", "val", "test"):
        nodes = getattr(found, split)
        assert_array_equal(nodes, np.flatnonzero(expected[f"{split}_mask"]))
        assert_array_equal(found.labels[nodes], expected.y[nodes])


def test_downloads_once_into_the_cache(data_folder, server):
    for file in data_folder.glob("planetoid/ind.cora.*"):
        shutil.copyfile(file, server / file.name)
    assert datasets.load("Cora").graph.num_nodes == 2708
    shutil.rmtree(server)
    assert datasets.load("cora").graph.num_nodes == 2708


def test_a_failed_download_says_which_files_to_put_where(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PPRGAT_DATA", str(tmp_path / "mine"))
    with pytest.raises(FileNotFoundError, match=r"ind\.cora\.allx, .*ind\.cora\.y from .*mine/planetoid"):
        datasets.load("cora")


@pytest.mark.parametrize("downloaded", [False, True])
def test_a_changed_file_is_never_unpickled(server, tmp_path, monkeypatch, downloaded):
    folder = server if downloaded else tmp_path / "planetoid"
    folder.mkdir(exist_ok=True)
    for part in planetoid.PARTS:
        (folder / f"ind.cora.{part}").write_bytes(pickle.dumps([1, 2]))
    monkeypatch.setenv("PPRGAT_DATA", str(tmp_path))
    monkeypatch.setattr(planetoid, "_Unpickler", lambda *a, **k: pytest.fail("unpickled"))
    with pytest.raises((ValueError, OSError), match=r"checksum|SHA256"):
        datasets.load("cora")


@pytest.mark.parametrize("zipped", [False, True])
def test_published_ppi_layout_matches_pyg(tmp_path, monkeypatch, zipped):
    from torch_geometric.data import Batch
    from torch_geometric.datasets import PPI

    raw, random = tmp_path / "pyg" / "raw", np.random.default_rng(0)
    raw.mkdir(parents=True)
    for number, split in enumerate(("train", "valid", "test")):
        graph = nx.disjoint_union(nx.gnm_random_graph(6, 10, seed=number), nx.cycle_graph(4))
        graph.add_edge(2, 2)
        (raw / f"{split}_graph.json").write_text(json.dumps(nx.node_link_data(graph, edges="links")))
        np.save(raw / f"{split}_feats.npy", random.random((10, 3)))
        np.save(raw / f"{split}_labels.npy", random.integers(2, size=(10, 5)))
        np.save(raw / f"{split}_graph_id.npy", np.repeat([1, 2], [6, 4]) + 2 * number)
    if zipped:
        (tmp_path / "ppi").mkdir()
        with zipfile.ZipFile(tmp_path / "ppi" / "ppi.zip", "w") as archive:
            for file in raw.iterdir():
                archive.write(file, file.name)
    else:
        shutil.copytree(raw, tmp_path / "ppi")
    monkeypatch.setenv("PPRGAT_DATA", str(tmp_path))

    found = datasets.load("ppi")
    expected = Batch.from_data_list([g for split in ("train", "val", "test") for g in PPI(str(raw.parent), split)])
    assert_array_equal(found.features, expected.x)
    assert_array_equal(found.labels, expected.y)
    assert_array_equal(found.graph_ids - 1, expected.batch)
    assert_array_equal(found.test, np.arange(20, 30))
    assert edge_set(found.graph) == set(map(tuple, expected.edge_index.T.tolist()))


def test_reassembled_ppi_masks_unknown_labels_and_says_so(data_folder):
    if not (data_folder / "ppi" / "ppi.npz").exists():
        pytest.skip("PPRGAT_DATA has no ppi/ppi.npz")
    ppi = datasets.load("ppi")
    assert [len(ppi.train), len(ppi.val), len(ppi.test)] == [44906 - 618, 6514 - 68, 5524 - 28]
    assert set(ppi.graph_ids[ppi.test]) == {22, 23}
    assert "714 nodes" in ppi.caveat
