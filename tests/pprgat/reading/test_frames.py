import datetime as dt

import networkx as nx
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_files import edges_of, labels_of

pd = pytest.importorskip("pandas")

NAMES = ["ann", "bo", "cy", "di"]
SAVINGS = {
    "frame": lambda frame, file: frame,
    "parquet": lambda frame, file: file("t.parquet", frame.to_parquet),
    "csv": lambda frame, file: file("t.csv", frame.to_csv),
    "tsv.gz": lambda frame, file: file("t.tsv.gz", lambda path: frame.to_csv(path, sep="\t")),
    "xlsx": lambda frame, file: file("t.xlsx", lambda path: frame.to_excel(path, engine="xlsxwriter")),
}


def chain(ids):
    return pd.DataFrame({"source": ids[:-1], "target": ids[1:]})


@given(
    st.permutations(range(4)),
    st.sampled_from([NAMES, [0, 1, 2, 3], [5, 70, 8, 1]]),
    st.sampled_from([None, "id", "person"]),
    st.sampled_from(list(SAVINGS)),
)
def test_an_index_is_joined_by_id(read, file, order, ids, name, saving):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5], "label": list("abab")}, pd.Index(ids, name=name)).iloc[order]
    data = read(chain(ids), SAVINGS[saving](frame, file), frame["label"][::-1])
    assert dict(zip(data.ids, data.features.rows(), strict=True)) == {str(ids[at]): (at + 0.5,) for at in range(4)}
    assert labels_of(data) == dict(zip(map(str, ids), "abab", strict=True))


@pytest.mark.parametrize("saving", SAVINGS)
def test_ranks_never_stand_in_for_the_index(read, file, saving):
    frame = pd.DataFrame({"rank": [2, 0, 3, 1], "x": [0.5, 1.5, 2.5, 3.5]})
    named = SAVINGS[saving](frame.rename_axis("id"), file)
    assert read(chain(range(4)), named).features["x"].to_list() == [0.5, 1.5, 2.5, 3.5]
    unnamed = SAVINGS[saving](frame, file)
    with pytest.raises(ValueError, match="two columns may hold the ids") as error:
        read(chain(range(4)), unnamed)
    advised = [option.removesuffix(" or ").strip("'") for option in str(error.value).split("--id-column ")[1:]]
    orders = [read(chain(range(4)), unnamed, id_column=name).features["x"].to_list() for name in advised]
    assert orders == [[0.5, 1.5, 2.5, 3.5], [1.5, 3.5, 0.5, 2.5]]


@pytest.mark.parametrize("saving", SAVINGS)
def test_row_numbers_beside_names_are_neither_ids_nor_ends(read, file, saving):
    data = read(SAVINGS[saving](chain(NAMES).set_axis(["who", "user_id"], axis=1), file), directed=True)
    assert set(edges_of(data)) == {("ann", "bo"), ("bo", "cy"), ("cy", "di")}
    data = read(chain(NAMES), SAVINGS[saving](pd.DataFrame({"name": NAMES, "x": [1, 2, 3, 4]}), file))
    assert data.features.to_dict(as_series=False) == {"x": [2, 3, 4, 1]}


@pytest.mark.parametrize("saving", SAVINGS)
def test_columns_keep_their_types(read, file, saving):
    days = [dt.datetime(2024, 2, day, 8) for day in (1, 2, 3)]
    columns = {"x": [1.5, None, 2], "flag": [True, False, None], "day": days, "place": ["1st", "2nd", None]}
    frame = pd.DataFrame({**columns, "about": ["a red car", "a dog", "so, so"]}, pd.Index([0, 1, 2], name="id"))
    data = read(chain(range(3)), SAVINGS[saving](frame, file))
    assert data.schema.types == ["number", "boolean", "date", "text", "text"]
    assert data.features.drop("about").to_dict(as_series=False) == columns


@pytest.mark.parametrize("saving", ["frame", "parquet"])
def test_lists_durations_categories_and_boolean_labels(read, file, saving):
    columns = {
        "vector": list(np.eye(3)[:, :2]),
        "wait": pd.to_timedelta([1, 2, None], "h"),
        "label": [True, False, None],
    }
    table = SAVINGS[saving](pd.DataFrame({**columns, "zip": pd.Categorical(["007", "10", "10"])}), file)
    data = read(chain(range(3)), table, table)
    assert data.features.row(0) == ([1, 0], dt.timedelta(hours=1), "007")
    assert (labels_of(data), "4 features" in str(data)) == ({"0": "true", "1": "false"}, True)


def test_polars_frames_and_dicts(read):
    edges, table = pl.from_pandas(chain(NAMES)), pl.DataFrame({"x": [1.5, np.nan, 3, 4], "node": NAMES})
    data = read(edges.lazy(), table, {"cy": 1, "ann": 0, "bo": np.nan})
    assert (data.features["x"].to_list(), labels_of(data)) == ([None, 3, 4, 1.5], {"cy": "1", "ann": "0"})
    assert labels_of(read(edges, None, {"cy": {"a", "b"}, "ann": "a"})) == {"cy": {"a", "b"}, "ann": {"a"}}


def test_ids_that_pandas_turned_into_floats(read):
    assert set(edges_of(read(chain([1.0, 2.0]), directed=True))) == {("1", "2")}


def test_an_array_beside_a_reordered_networkx_graph_needs_an_answer(read):
    with pytest.raises(ValueError, match="the nodes' numbers, or their order in the graph"):
        read(nx.Graph([(2, 0), (0, 1)]), np.eye(3))
    assert read(nx.path_graph(3), np.eye(3)).features.tolist() == np.eye(3).tolist()
    with pytest.raises(ValueError, match="two nodes are both written '1'"):
        read(nx.Graph([(1, "1")]))


@pytest.mark.parametrize("values", [[3, 4, 3], ["a", "b", "a"], [b"a", b"b", b"a"], [True, False, True]])
def test_masked_labels_are_unlabelled(read, values):
    labels = labels_of(read(chain(range(3)), None, np.ma.array(values, mask=[0, 0, 1])))
    assert labels == {str(at): str(np.array(values).astype(str)[at]).lower() for at in (0, 1)}


def test_a_model_of_a_table_takes_its_columns_by_name(read):
    frame = pd.DataFrame({"a": [1.5, 2.5], "b": ["7", "x"], "c": [True, False], "d": ["p", "q"]})
    trained = read(chain(range(2)), frame, text_column="b")
    again = read(chain(range(2)), frame[["d", "c", "b", "a"]].rename_axis("id").to_csv(), schema=trained.schema)
    assert again.features.equals(trained.features)
    with pytest.raises(ValueError, match=r"lacks the column 'a'.*\n.*lacks the column 'c'"):
        read(chain(range(2)), frame[["b", "d"]], schema=trained.schema)
