import numpy as np
import pytest
import scipy.sparse as sp
from processes import python
from small_files import RING

from pprcore._helpers import checks
from pprgat import read_graph


def test_a_tiny_file_that_claims_a_huge_graph_is_refused_without_a_framework(file):
    path = file("huge.mtx", "%%MatrixMarket matrix coordinate real general\n300000000 300000000 1\n1 2 1\n")
    output = python(f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30, 8 * 2**30))
from pprgat.reading import read_graph, writing
try:
    read_graph({str(path)!r})
except MemoryError as error:
    print(error, sorted({{"torch", "tensorflow", "pandas"}} & set(sys.modules)))
""")
    assert "huge.mtx, of shape (300000000, 300000000), needs about" in output
    assert output.endswith("[]\n")


@pytest.mark.parametrize(
    "inputs",
    [
        ["1,2\n" * 100_000],
        ["," * 1000 + "\n1,2" * 1000],
        [sp.coo_array((10**5, 10**5))],
        [RING, None, sp.coo_array((1000, 1000))],
        [RING, None, "id,label\n" + "".join(f"n{node},all|c{node}\n" for node in range(1000))],
    ],
    ids=["a long file", "one wide row", "a matrix", "sparse labels", "many classes"],
)
def test_input_beyond_the_memory_is_refused(read, monkeypatch, inputs):
    monkeypatch.setattr(checks, "memory_bytes", lambda: 2**20)
    with pytest.raises(MemoryError, match=r"(edges|labels).* needs about"):
        read(*inputs)


def test_mapped_features_stay_in_their_file(file):
    path = file("x.npy", lambda path: np.save(path, np.ones((3, 2), np.float16)))
    assert isinstance(read_graph(np.array([[0, 1, 2], [1, 2, 0]]), path, mapped=True).features, np.memmap)
