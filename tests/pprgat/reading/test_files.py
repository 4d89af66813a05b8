import gzip
import json

import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from small_files import EDGES, FEATURES, LABELS, RESAVINGS, RING, edges_of, labels_of, lines
from xlsxwriter import Workbook

from pprgat.reading import read_graph


@pytest.mark.parametrize("resave", RESAVINGS.values(), ids=RESAVINGS)
def test_resaved_files_give_the_same_values(read, resave):
    data = read(*map(resave, (EDGES, FEATURES, LABELS)), directed=True)
    assert data.ids.to_list() == ["NA", "007", "1.0", "=SUM(A1)"]
    assert edges_of(data) == {("007", "1.0"): 1.5 / 6, ("NA", "=SUM(A1)"): 2 / 6, ("1.0", "NA"): 1}
    assert sorted(column.to_list() for column in data.features.select(pl.all().cast(str))) == [
        ["3.25", "1.5", "-2.0", "4.0"],
        ["blue", "red", "blue", "red"],
    ]
    assert labels_of(data) == {"1.0": "dog", "007": "big cat", "NA": "dog"}


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 10\n",
        "  1   2\n2\t10  \n",
        "1, 2\n2, 10\n",
        "from to\n1 2\n2 10\n",
        "user,friend\n1,2\n2,10\n",
        "#source,target\n1,2\n2,10\n",
        "p tw 3 2\n1 2\n2 10\n",
        ",a,b\n0,1,2\n1,2,10\n",
        "sep=;\n1;2\n2;10\n",
        "1 2 0,5\n2 10 0,5\n",
        "1 2\n2 1\n10 2\n",
    ],
)
def test_numbered_edge_lists(read, text):
    data = read(text)
    assert edges_of(data) == dict.fromkeys([("1", "2"), ("2", "1"), ("2", "10"), ("10", "2")], 1)
    assert str(data).startswith("3 nodes, 2 edges, undirected, unweighted, no features")


def test_repeated_rows_add_up_and_are_reported(read):
    assert edges_of(read("0,1\n0,1\n0,2\n", directed=True)) == {("0", "1"): 1, ("0", "2"): 0.5}
    assert "repeat an edge" in read.notes[-1]


def test_hashtags_and_look_alikes_are_nodes(read):
    assert read("#a,#b\n#b,c\nc,#a\n").ids.to_list() == ["c", "#a", "#b"]
    assert read("7,007\n7.0,8\n").graph.num_nodes == 4
    assert "'7', '007', '7.0'" in read.notes[0]


def test_an_unusual_first_row_of_names_needs_an_answer(read):
    text = "user,friend\nann,bo\nbo,cy\n"
    with pytest.raises(ValueError, match=r"line 1: .*--header or --no-header"):
        read(text)
    assert (len(read(text, header=True).ids), len(read(text, header=False).ids)) == (3, 5)
    assert len(read("ann,class\nbo,ann\nid,cy\n").ids) == 5


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([""], "edges.csv holds no rows"),
        (["source,target\n"], "a header and no rows"),
        (["1,2\n\n3\n"], "edges.csv, line 3: no id"),
        ([",2\n1,3\n"], "line 1: no id"),
        (["1,2\n" * 60 + "1,2,3\n"], "line 61: more cells than line 1"),
        (['1,2\n"3,4\n5,6\n'], "line 2: a quotation mark"),
        (['source,target\n"a\nb",c\nd,\n'], "line 4: no id"),
        (["1,2,1\n2,3,-1\n"], "line 2: a weight must be 0 or more, not -1"),
        (["1,2,1\n2,3,NaN\n"], "line 2: a weight must be"),
        (["1;2;1,500\n2;3;2\n"], "line 1: .* decimals or thousands"),
        (["1 2 3 4\n"], "--weight-column"),
        (["1,2\n#2,3\n3,4\n"], "line 2: '#2' may be an id or a comment"),
        ([EDGES + EDGES], "line 5: the header appears again"),
        (["1,2\né,3\n".encode("cp1252")], "line 2: not UTF-8"),
        ([EDGES.encode("utf-16")], "not UTF-8"),
        ([EDGES, FEATURES + "NA,1,red\n"], "features.csv, line 6: the id 'NA' .* already has a row"),
        ([EDGES, FEATURES.replace("007", "7")], "no row for node '007' \\(there is '7'"),
        ([EDGES, FEATURES.replace("1.5", "tall")], "line 3: 'tall' in column 'height'"),
        ([EDGES, FEATURES.replace("1.5", "1,5")], "line 3: more cells than line 1"),
        ([EDGES, '"height" "age"\n"NA" 1 2\n"007" 3 4\n'], "line 2: more cells than line 1"),
        ([EDGES, FEATURES + "Total,9,\n"], "line 6: .*totals"),
        ([EDGES, '{"NA": [1], "NA": [2]}'], "'NA' .* already has a row"),
        ([EDGES, '{"NA": [0.5]}'], "must look like .*feature id"),
        ([EDGES, FEATURES, LABELS + "zed,dog\n"], "labels.csv: 1 of 4 ids .*'zed'"),
        ([EDGES, None, LABELS.replace("1.0", "1")], "there is '1.0'"),
        ([EDGES, None, LABELS + "NA,big cat\n"], "line 5: 'NA' gets a second label"),
        ([EDGES, None, LABELS + "=SUM(A1),Dog\n"], "line 5: .*spelling"),
        ([EDGES, None, LABELS + "=SUM(A1),NA\n"], "line 5: .*--unlabelled"),
        ([EDGES, None, "id,a,b\nNA,x,y\n007,y,x\n"], "--label-column"),
    ],
)
def test_faults_name_the_file_the_place_and_the_cause(read, files, message):
    with pytest.raises(ValueError, match=message):
        read(*files)


@given(
    st.lists(st.sampled_from([*'12a,,;\t \n\n"#.', "id", "label", "source", "target"]), max_size=30).map("".join),
    st.integers(0, 2),
)
def test_any_text_is_read_or_refused_by_name(tmp_path, text, position):
    files = [tmp_path / "edges.csv", None, None]
    files[0].write_text("1,2\n2,a\n")
    files[position] = tmp_path / "any.csv"
    files[position].write_text(text)
    try:
        outcome = len(read_graph(*files, note=lambda message: None).ids) > 0
    except ValueError as error:
        outcome = "any.csv" in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,tags\n007,a|b\nNA,b\n1.0,\n", {}),
        ('id,tags\n007,"a, b"\nNA,b\n', {"multi_label": True}),
        ("id,label\n007,a\nNA,b\n007,b\n", {"multi_label": True}),
        ("id,a,b\n007,1,1\nNA,0,1\n1.0,,\n", {}),
        ("name,key,a,b,c\nx,007,1,1,7\ny,NA,0,1,8\n", {"id_column": "KEY", "label_column": ("a", "b")}),
    ],
)
def test_several_labels(read, text, options):
    assert labels_of(read(EDGES, None, text, **options)) == {"007": {"a", "b"}, "NA": {"b"}}


def test_a_column_may_have_the_name_of_a_node(read):
    assert labels_of(read("1,2\n2,b\n", None, "id,a,b\n1,1,1\nb,0,1\n")) == {"1": {"a", "b"}, "b": {"b"}}


def test_placeholders_for_no_label(read):
    text = "id,label\n007,NA\nNA,EU\n1.0,-1\n"
    assert labels_of(read(EDGES, None, text, unlabelled=("NA", "-1"))) == {"NA": "EU"}
    assert labels_of(read(EDGES, None, text, unlabelled=("",))) == {"007": "NA", "NA": "EU", "1.0": "-1"}


def test_labels_in_the_feature_table_are_not_features(read):
    table = "id,x,label,split\n1,5,0,train\n2,6,1,Test\n3,7,1,\n"
    data = read("1,2\n2,3\n", table, table)
    assert data.features.rows() == [(5,), (6,), (7,)]


def test_a_split_beside_the_labels_is_taken_unless_another_is_given(read):
    labels = "id,label,Split\n2,a,test\n1,b,Train\n3,a,\n9,,test\n"
    assert read("1,2\n3,4\n", labels=labels).split.tolist()[:4] == [0, 2, -1, -1]
    assert read("1,2\n3,4\n", labels=labels, split="id,split\n2,train\n").split.tolist()[:2] == [-1, 0]
    assert read("1,2\n", labels="id,label,set\n1,a,red\n2,b,blue\n").split is None


def test_a_split_table(read):
    assert read("1,2\n3,4\n", split="id,split\n2,Test\n1,train\n3,valid\n").split.tolist() == [0, 2, 1, -1]


def test_new_files_are_read_in_the_trained_order(read):
    schema = read(EDGES, FEATURES).schema
    data = read("1,2\n", "COLOUR,id,extra,height\ngreen,1,9,5\nRed,2,9,6\n", schema=schema)
    assert data.features.to_dict(as_series=False) == {"height": [5, 6], "colour": ["green", "Red"]}
    schema = read("1,2\n", json.dumps({"1": [10, 2, 2], "2": []})).schema
    data = read("1,2\n", json.dumps({"2": [10], "1": [5], "3": [2]}), schema=schema)
    assert data.features.toarray().tolist() == [[0, 0], [0, 1], [1, 0]]


def test_missing_features_can_be_let_through(read):
    data = read("1,2\n2,3\n", "id,x\n1,n/a\n2,4\n", fill_missing=True)
    assert data.features["x"].to_list() == [None, 4, None]


def test_binary_formats_agree(read, tmp_path):
    pairs, x, y = np.array([[0, 1], [1, 2], [3, 1]]), np.arange(8.0).reshape(4, 2), np.array([0, 1, -1, 1])
    matrix, sparse_x = sp.csr_array((np.ones(3), pairs.T), shape=(4, 4)), sp.csr_array(x)
    for name, array in {"edges": pairs.T, "x": x, "y": y}.items():
        np.save(tmp_path / name, array)
    sp.save_npz(tmp_path / "scipy.npz", matrix)
    scipy.io.mmwrite(tmp_path / "edges.mtx", matrix)
    (tmp_path / "edges.TXT.gz").write_bytes(gzip.compress(b"0 1\n1 2\n3 1\n"))
    pl.DataFrame({"to": pairs[:, 1], "from": pairs[:, 0]}).write_parquet(tmp_path / "edges.parquet")
    pl.DataFrame({"a": x[:, 0], "id": range(4), "b": x[:, 1]})[::-1].write_parquet(tmp_path / "x.parquet")
    np.savez(tmp_path / "listed.npz", edges=pairs, node_features=x, node_labels=y)
    parts = {"adj": matrix, "attr": sparse_x}
    keys = "data", "indices", "indptr", "shape"
    csr = {f"{name}_{key}": getattr(part, key) for name, part in parts.items() for key in keys}
    np.savez(tmp_path / "csr.npz", labels=y, metadata=np.array({}), **csr)
    for names in [
        ("edges.npy", "x.npy", "y.npy"),
        ("scipy.npz", "x.parquet", "y.npy"),
        ("edges.mtx", "x.parquet", "y.npy"),
        ("edges.TXT.gz", "x.npy", "y.npy"),
        ("edges.parquet", "x.parquet", "y.npy"),
        ("listed.npz",) * 3,
        ("csr.npz",) * 3,
    ]:
        data = read(*(tmp_path / name for name in names), directed=True)
        assert set(edges_of(data)) == {("0", "1"), ("1", "2"), ("3", "1")}, names
        np.testing.assert_array_equal(data.features.toarray() if sp.issparse(data.features) else data.features, x)
        assert labels_of(data) == {"0": "0", "1": "1", "3": "1"}


def test_an_array_is_numbered_as_the_other_files_are(read, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[5.0], [6.0], [7.0]]))
    assert read("1,3\n", tmp_path / "x.npy").ids.to_list() == ["1", "2", "3"]
    with pytest.raises(ValueError, match="--first-id"):
        read("1,2\n", tmp_path / "x.npy")
    assert read("1,2\n", tmp_path / "x.npy", first_id=0).ids.to_list() == ["0", "1", "2"]


def test_pickles_and_corrupt_arrays_are_refused(read, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    np.savez(tmp_path / "outside.npz", adj_data=[1], adj_indices=[9], adj_indptr=[0, 1, 1], adj_shape=[2, 2])
    for name in ("cut.npz", "cut.parquet", "cut.mtx", "cut.csv.gz"):
        (tmp_path / name).write_bytes(b"PK\x03\x04 not whole")
    for path in sorted(tmp_path.iterdir()):
        with pytest.raises(ValueError, match=path.name):
            read(path)


@pytest.mark.parametrize(
    ("name", "directed", "nodes", "sinks"),
    [
        ("email-Enron.txt.gz", False, 36_692, 0),
        ("wiki-Vote.txt", True, 7_115, 1_005),
        ("web-NotreDame.txt.gz", True, 325_729, 187_788),
        ("higgs-mention_network.edgelist", True, 116_408, None),
    ],
)
def test_published_graphs_have_their_published_counts(read, data_folder, name, directed, nodes, sinks):
    graph = read(data_folder / "graphs" / name, directed=directed).graph
    assert (graph.num_nodes, graph.weights is not None) == (nodes, "higgs" in name)
    assert sinks in (None, np.count_nonzero(np.diff(graph.indptr) == 0))


@pytest.mark.parametrize("header", ["id,label\n", ""])
def test_copies_of_the_labels_are_no_features(read, header):
    labels = header + "".join(f"n{node},{'xyz'[node % 3]}\n" for node in range(30))
    rows = (f"n{node},{node / 7},{'XYZ'[node % 3]},{node % 3},{int(node % 3 > 0)}\n" for node in range(40))
    data = read(RING, "id,size,kind,code,hint\n" + "".join(rows), labels)
    assert data.schema.names == ["size", "hint"]
    assert data.features.shape == (40, 2)
    assert any("'kind', 'code'" in note for note in read.notes)


@pytest.mark.parametrize("index", ["", "Unnamed: 0"])
def test_a_saved_row_number_is_no_feature(read, index):
    features = f"{index},id,size\n" + "".join(f"{node},n{node},{node % 7}\n" for node in range(40))
    assert read(RING, features).schema.names == ["size"]


@pytest.mark.parametrize("fill_missing", [False, True])
def test_named_nodes_are_told_that_a_matrix_has_numbered_rows(read, tmp_path, fill_missing):
    np.save(tmp_path / "x.npy", np.ones((40, 2)))
    with pytest.raises(ValueError, match=r"such as 'n0'.*a table with an id column"):
        read(RING, tmp_path / "x.npy", fill_missing=fill_missing)


def test_filling_does_not_hide_a_table_without_ids(read):
    with pytest.raises(ValueError, match="shares no id"):
        read(RING, "a,b\n" + "".join(f"{node}.5,1\n" for node in range(40)), fill_missing=True)


def test_ids_never_stand_in_for_a_numbered_column(read):
    schema = read("0,1\n1,2\n", "id,1,2\n0,5,6\n1,7,8\n2,9,3\n").schema
    with pytest.raises(ValueError, match="lacks the column '1'"):
        read("0,1\n1,2\n", "0,5,6\n1,7,8\n2,9,3\n", schema=schema)


def test_several_labels_keep_their_commas(read, tmp_path):
    expected = {"n0": {"arts, crafts", "music"}, "n1": {"music"}}
    assert labels_of(read(RING, None, 'id,label\nn0,"arts, crafts|music"\nn1,music\n')) == expected
    pl.DataFrame({"id": list(expected), "label": list(map(list, expected.values()))}).write_parquet(tmp_path / "l.pq")
    assert labels_of(read(RING, None, tmp_path / "l.pq")) == expected


def test_labels_saved_as_python_lists_are_several(read):
    labels = "id,label\nn0,\"['a', 'b']\"\nn1,['a']\nn2,\"['b', 'a']\"\n"
    assert labels_of(read(RING, None, labels)) == {"n0": {"a", "b"}, "n1": {"a"}, "n2": {"a", "b"}}


def test_masks_follow_their_ids(read, tmp_path):
    edges, masks = "a,b\nb,c\n", {"train_mask": [True, False, False], "test_mask": [False, True, False]}
    np.savez(tmp_path / "named.npz", ids=["c", "a", "b"], **masks)
    assert read(edges, split=tmp_path / "named.npz").split.tolist() == [2, -1, 0]
    np.savez(tmp_path / "bare.npz", **masks)
    with pytest.raises(ValueError, match="'ids'"):
        read(edges, split=tmp_path / "bare.npz")


def test_a_comment_among_the_rows_is_reported(read):
    read("# about\n\n1 2\n##ing 2\n2 3\n")
    assert [note.split(": ", 1)[1] for note in read.notes] == [
        "lines among the rows are skipped as comments: 1, such as '##ing 2'"
    ]


def test_several_labels_need_a_label(read):
    with pytest.raises(ValueError, match="no node has a label"):
        read(RING, None, "id,label\nn1,-1\n", multi_label=True)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=8), st.booleans())
def test_unweighted_rows_give_the_matrix_that_counts_them(read, pairs, directed):
    counts = np.zeros((5, 5))
    np.add.at(counts, tuple(np.transpose(pairs)), 1)
    counts = (counts if directed else np.maximum(counts, counts.T)) / counts.max()
    expected = {(str(source), str(target)): counts[source, target] for source, target in np.argwhere(counts)}
    assert edges_of(read(lines(pairs), header=False, directed=directed)) == expected


def test_edges_with_another_weight_in_each_direction_are_counted(read):
    data = read("a,b,1\nb,a,2\nb,c,4\nc,b,4\nc,d,1\nd,a,0\na,d,2\na,a,1\n")
    assert (edges_of(data)["a", "b"], edges_of(data)["d", "a"]) == (0.5, 0.5)
    assert "the two directions differ in weight for 1 of the edges" in read.notes[-1]


def test_a_file_may_start_as_a_compressed_one_does(read):
    assert read("x^2,y\ny,x^2\n").ids.to_list() == ["y", "x^2"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_another_encoding_is_read_with_the_option_that_the_error_names(read, encoding):
    edges, labels = "source,target\nZoë,José\n".encode(encoding), "id,label\nZoë,é\n"
    with pytest.raises(ValueError, match="--encoding"):
        read(edges)
    assert labels_of(read(edges, None, labels, encoding=encoding)) == {"Zoë": "é"}


def test_a_sheet_with_a_title_and_a_margin(read, tmp_path):
    with Workbook(tmp_path / "edges.xlsx") as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Links")
        for at, row in enumerate([["Our links"], [], ["From", "To", "Weight"], [1, "007", 0.5], [2, 1, 2]]):
            sheet.write_row(at + 1, 1, row)
    assert edges_of(read(tmp_path / "edges.xlsx", directed=True)) == {("1", "007"): 0.25, ("2", "1"): 1}


@pytest.mark.parametrize(
    "text",
    [
        '"","id","x","ok"\n"1","a",1.5,TRUE\n"2","b",NA,FALSE\n',
        '"";"x";"ok"\n"a";1,5;TRUE\n"b";NA;FALSE\n',
        '"id" "x" "ok"\n"a" 1.5 TRUE\n"b" NA FALSE\n',
    ],
    ids=["write.csv", "write.csv2", "write.table"],
)
def test_what_r_writes(read, text):
    assert read('"","from","to"\n"1","a","b"\n', text).features.rows() == [(1.5, True), (None, False)]
