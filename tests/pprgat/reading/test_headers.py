import pytest
from small_files import edges_of, labels_of, lines

CHAIN = [(node, node + 1) for node in range(20, 35)]


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("0,1", "ann,bo\nbo,cy\n"),
        ("0,1", "0.0,2.0\n"),
        ("0,1,2", lines(CHAIN, ",0.5")),
        ("0,1", lines([(0, 1), *CHAIN])),
        ("0,1", lines(CHAIN) + lines(pair[::-1] for pair in CHAIN)),
    ],
    ids=["names", "floats", "weights", "the only repeat", "the only one without its reverse"],
)
def test_the_numbered_header_of_pandas_is_no_edge(read, header, body):
    expected = edges_of(read(body, header=False, directed=True))
    assert edges_of(read(f"{header}\n{body}", directed=True)) == expected
    assert "line 1 is taken as the header" in read.notes[0]


@pytest.mark.parametrize(
    ("text", "doubted"),
    [
        ("0,1\n1,2\n2,0\n", True),
        ("0,1\n0,99\n" + lines(CHAIN), True),
        ("0,1\n1,0\n" + lines(CHAIN), True),
        ("0,1\n98,99\n", True),
        ("# From, to\n0,1\n0,99\n", False),
    ],
)
def test_an_edge_from_0_to_1_may_come_first(read, text, doubted):
    assert ("0", "1") in edges_of(read(text, directed=True))
    assert any("pandas" in note for note in read.notes) == doubted


@pytest.mark.parametrize(("reverse", "edges"), [("", 15), ("1,0\n", 16)])
def test_0_and_1_above_unrelated_edges_need_an_answer(read, reverse, edges):
    text = "0,1\n" + lines(CHAIN) + reverse
    with pytest.raises(ValueError, match=r"line 1: .*pandas.*--header or --no-header"):
        read(text)
    assert read(text, header=True, directed=True).graph.num_edges == edges
    assert read(text, header=False, directed=True).graph.num_edges == edges + 1


def test_the_numbered_header_of_pandas_is_no_label(read):
    assert labels_of(read("ann,bo\nbo,ann\n", None, "0,1\nann,5\nbo,6\n")) == {"ann": "5", "bo": "6"}
    assert labels_of(read("0 1\n", None, "0,1\n1,0\n")) == {"0": "1", "1": "0"}


def test_a_numbered_header_above_numbered_nodes(read):
    edges, labels = "from,to\n" + lines((node, node + 1) for node in range(11)), [(node, 5) for node in range(12)]
    assert labels_of(read(edges, None, "0,1\n" + lines(labels)))["0"] == "5"
    assert "line 1 is taken as the header" in read.notes[0]
    assert read("from,to\n0,1\n", "0,1,2\n0,5,6\n1,7,8\n").features.rows() == [(5, 6), (7, 8)]
    assert (labels_of(read(edges, None, "0,1\n" + lines(labels[1:])))["0"], read.notes) == ("1", [])
    assert labels_of(read(edges, None, "0,1\n" + lines(labels[5:])))["0"] == "1"
    assert "pandas" in read.notes[0]


@pytest.mark.parametrize("header", [",0,1,label", "name,0,1,label", "name,2019,2020,kind"])
def test_numbers_among_the_names_of_a_table_of_nodes(read, header):
    data = read("1 2\n", header + "\n1,5,6,a\n2,7,8,b\n")
    assert (data.ids.to_list(), data.features.columns[:2]) == (["1", "2"], header.split(",")[1:3])
