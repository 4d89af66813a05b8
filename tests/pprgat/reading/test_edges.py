import json
import lzma
import os
import threading
from functools import partial

import networkx as nx
import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from small_files import edges_of, labels_of, lines

PAIRS = {("7", "8"), ("8", "9"), ("7", "5")}
ENDS = [
    ("follower_id", "followee_id"),
    (":START_ID", ":END_ID"),
    ("FromNodeId", "ToNodeId"),
    ("Source", "Target"),
    ("src", "dst"),
    ("head", "tail"),
    ("node1", "node2"),
]
OTHERS = {"id": [1, 2, 3], "role": ["x", "y", "x"], "time": [4, 5, 6], "start": [1, 1, 2], "lat2": [2, 3, 3]}


def edge_table(first, second, order):
    return pl.DataFrame({first: [7, 8, 7], second: [8, 9, 5], **OTHERS})[:, order]


@given(st.sampled_from(ENDS), st.permutations(range(7)))
def test_the_ends_are_found_by_name_in_any_place(read, ends, order):
    data = read(edge_table(*ends, order).write_csv(), directed=True)
    assert set(edges_of(data)) == PAIRS
    assert str(data).endswith("unweighted, no features; edges: from {!r} to {!r}".format(*ends))


@given(st.permutations(range(7)), st.booleans())
def test_options_settle_the_ends_and_the_weight_by_name_or_number(read, order, by_number):
    table = edge_table("who", "whom", order)
    names = [table.columns.index(name) + 1 if by_number else name.upper() for name in ("who", "whom", "time")]
    options = dict(zip(("source_column", "target_column", "weight_column"), names, strict=True))
    data = read(table.write_csv(), directed=True, **options)
    assert edges_of(data) == pytest.approx({("7", "8"): 4 / 6, ("8", "9"): 5 / 6, ("7", "5"): 1})
    assert str(data).endswith("from 'who' to 'whom', weights in 'time'")


@pytest.mark.parametrize("header", ["id,who,whom", "who,whom,start,end", "who,whom,source_type,target_type"])
def test_unknown_names_among_several_need_an_answer(read, header):
    with pytest.raises(ValueError, match="--source-column and --target-column"):
        read(header + "\n" + ",".join("1234"[: header.count(",") + 1]) + "\n")


def test_two_ends_may_have_one_name(read):
    assert str(read("node_id\tnode_id\n10\t11\n11\t12\n12\t10\n")).startswith("3 nodes, 3 edges")


@pytest.mark.parametrize("time", ["1082040961", "1082040961000", "1082040961.5", "2004-04-15", "20040415"])
def test_times_are_no_weights(read, time):
    data = read(f"1 2 {time}\n1 3 {time.replace('4', '5')}\n")
    assert data.graph.weights is None
    assert "holds times" in read.notes[0]


def test_a_large_number_is_a_weight_if_the_user_says_so(read):
    data = read("1 2 1000000000\n1 3 2000000000\n", weight_column=3)
    assert (edges_of(data)["1", "2"], data.edge_columns) == (0.5, "from column 1 to column 2, weights in column 3")


@pytest.mark.parametrize(
    ("top", "options", "kinds"),
    [
        ("userId,movieId\n", {}, ("user", "movie")),
        ("item,customer\n", {}, ("customer", "item")),
        ("% bip unweighted\n", {}, ("source", "target")),
        ("", {"bipartite": True}, ("source", "target")),
        ("gene,drug\n", {"bipartite": True}, ("gene", "drug")),
    ],
)
def test_two_kinds_of_node_keep_separate_ids(read, top, options, kinds):
    pairs = [(1, 1), (2, 1), (2, 2), (3, 2)]
    rows = "".join("{},{}\n".format(*pair[:: -1 if "item" in top else 1]) for pair in pairs)
    data = read(top + rows, directed=True, **options)
    assert set(edges_of(data)) == {(f"{kinds[0]}:{one}", f"{kinds[1]}:{two}") for one, two in pairs}
    assert str(data).startswith("5 nodes of two kinds, 4 edges")


def test_tables_name_the_kind_of_their_ids(read):
    edges = "user,film\n1,1\n2,1\n3,2\n"
    assert labels_of(read(edges, None, "user_id,label\n1,a\n2,b\n")) == {"user:1": "a", "user:2": "b"}
    assert labels_of(read(edges, None, "id,label\nfilm:1,a\nuser:1,b\n")) == {"film:1": "a", "user:1": "b"}
    assert labels_of(read(edges, None, "id,label\n3,a\n")) == {"user:3": "a"}
    with pytest.raises(ValueError, match="is this 'user:1' or 'film:1'"):
        read(edges, None, "id,label\n1,a\n")
    assert len(read(edges, bipartite=False).ids) == 3


def test_kinds_that_share_no_id_keep_them_and_leave_the_next_graph_open(read):
    data = read("user,film\n1,Alien\n2,Alien\n")
    assert (data.ids.to_list(), data.options.bipartite) == (["1", "2", "Alien"], None)


def test_a_matrix_of_two_kinds(read):
    matrix = sp.coo_array(np.array([[1.0, 0, 0], [0, 0, 1]]))
    with pytest.raises(ValueError, match="--bipartite"):
        read(matrix)
    edges = edges_of(read(matrix, bipartite=True, directed=True))
    assert set(edges) == {("source:0", "target:0"), ("source:1", "target:2")}


def test_the_advice_on_lists_of_neighbours_gives_every_edge(read, file):
    text = "1 2 3 4\n2 3\n3 4\n4 5\n"
    with pytest.raises(ValueError, match=r"line 2: .*\.adjlist"):
        read(text)
    assert str(read(file("small.adjlist", text))).startswith("5 nodes, 6 edges, undirected")


WRITERS = {
    "g.graphml": nx.write_graphml,
    "g.graphml.gz": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "g.gml": nx.write_gml,
    "g.net": nx.write_pajek,
    "g.json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="links"))),
    "g.edgelist": nx.write_edgelist,
    "g.txt": nx.write_weighted_edgelist,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("directed", [False, True])
def test_what_networkx_writes_is_the_same_graph(read, file, name, directed):
    graph = nx.relabel_nodes(nx.gnm_random_graph(12, 30, 0, directed), "n{}".format)
    nx.set_edge_attributes(graph, {edge: (2.5, 9)[at % 2] for at, edge in enumerate(graph.edges)}, "weight")
    options = {"directed": directed} if name in ("g.edgelist", "g.txt") else {}
    data = read(file(name, partial(WRITERS[name], graph)), **options)
    expected = {(one, two): weight / 9 for one, two, weight in graph.to_directed().edges(data="weight")}
    assert (edges_of(data), data.directed) == (pytest.approx(expected), directed)


def test_a_graph_file_holds_lone_nodes_features_and_labels(read, file):
    graph = nx.Graph([("ann", "bo")])
    graph.add_nodes_from([("ann", {"age": 3, "club": "x"}), ("bo", {"age": 4}), ("cy", {"age": 5, "club": "y"})])
    for given_as in (graph, file("g.graphml", partial(nx.write_graphml, graph))):
        data = read(given_as, given_as, given_as, label_column="club")
        assert (data.features.rows(), labels_of(data)) == ([(4,), (5,), (3,)], {"ann": "x", "cy": "y"})


def test_pajek_files(read, file):
    vertices = '*Vertices 3\n1 "ann"\n2 "bob"\n3 "cy"\n'
    for lists in ("*Edges\n1 2\n2 3\n", "*Arcs\n*Edges\n1 2\n2 3\n"):
        assert str(read(file("g.net", vertices + lists))).startswith("3 nodes, 2 edges, undirected")
    with pytest.raises(ValueError, match=r"g\.net .*\*edgeslist"):
        read(file("g.net", vertices + "*Edgeslist\n1 2 3\n"))


@pytest.mark.parametrize("name", ["g.graphml", "g.gexf", "g.gml", "g.net", "g.json", "g.xlsx", "g.pkl", "g.npy"])
def test_a_damaged_file_is_refused_by_name(read, file, name):
    with pytest.raises(ValueError, match=name):
        read(file(name, "<not [ a graph"))


def test_a_matrix_counts_as_the_other_files_do(read, file):
    matrix = sp.coo_array(np.eye(3, k=1))
    plain = file("g.mtx", lambda path: scipy.io.mmwrite(path, matrix))
    packed = file("g.mtx.xz", lzma.compress(plain.read_bytes()))
    assert (read(packed).ids.to_list(), read(matrix).ids.to_list()) == (["1", "2", "3"], ["0", "1", "2"])
    for edges in (packed, matrix):
        for labels, first in (("id,label\n0,a\n1,b\n", "0"), ("id,label\n1,a\n2,a\n3,b\n", "1")):
            assert read(edges, None, labels).ids.to_list()[::2] == [first, str(int(first) + 2)]
    with pytest.raises(ValueError, match="--first-id"):
        read(packed, None, "id,label\n1,a\n2,b\n")


@pytest.mark.parametrize("transposed", [False, True])
def test_masks_beside_the_edges_are_the_split(read, file, transposed):
    train = np.array([[1, 0, 0, 0], [0, 1, 0, 0]], bool)
    masks = {"train_masks": train.T if transposed else train, "test_mask": [0, 0, 1, 0]}
    path = file("g.npz", lambda path: np.savez(path, edges=[[0, 1], [1, 2], [2, 3]], **masks))
    assert (read(path).split.tolist(), read(path, split_index=1).split.tolist()) == ([0, -1, 2, -1], [-1, 0, 2, -1])
    with pytest.raises(ValueError, match="--split-index must be below 2"):
        read(path, split_index=2)


def test_a_pipe_is_read_whole(read, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[lines((node, node + 1) for node in range(1, 5000))]).start()
    assert len(read(pipe).ids) == 5000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2.0\n2,3.0\n", "'2', '2.0' look alike"),
        (lines((node, node + 1) for node in range(1, 12)) + "NA,3\n", "line 12: no id"),
        ("id_1,id_2\n-,-\n" + lines((node, node + 1) for node in range(1, 12)), "line 2: no id"),
    ],
)
def test_the_gaps_that_pandas_and_r_leave_among_numbered_ids_are_no_nodes(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_the_other_layouts_of_networkx(read, file):
    graph = nx.karate_club_graph()
    assert edges_of(read(file("g.adjlist", partial(nx.write_multiline_adjlist, graph)))) == edges_of(read(graph))
    gexf = file("g.gexf", partial(nx.write_gexf, graph))  # whose labels are the nodes' names
    assert read(gexf, None, gexf).classes == ["Mr. Hi", "Officer"]
