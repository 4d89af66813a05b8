import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_files import RING, labels_of

NODES = [f"n{node}" for node in range(40)]
CLASSES = np.repeat([0, 1, 2, 3], 10)


def table(**columns):
    return pl.DataFrame({"id": NODES, "x": np.sin(np.arange(40)), **columns}, strict=False).write_csv()


@pytest.mark.parametrize(
    ("top", "row"), [("", "{}\t{}\t{}\t{}\t{}\n"), ("node_id\tfeature\tlabel\n", "{}\t{},{},{}\t{}\n")]
)
def test_features_and_labels_in_one_published_layout(read, top, row):
    values = [[node % 2, node % 3, node % 5] for node in range(40)]
    text = top + "".join(row.format(NODES[at], *values[at], ("Theory", "Rules")[at // 20]) for at in range(40))
    data = read(RING, text, text)
    assert "3 features, 2 classes on 40 labelled nodes" in str(data)
    assert (np.reshape(data.features.rows(), (40, 3)).tolist(), labels_of(data)["n20"]) == (values, "Rules")


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("index", range(40)),
        ("index", [*range(20), *range(20)]),
        ("Unnamed: 0.1", range(0, 80, 2)),
        ("...1", range(1, 41)),
        ("row", range(1, 120, 3)),
        ("position", range(100, 140)),
        ("customer_id", range(0, 4000, 100)),
        ("email", [f"{node}@mail" for node in NODES]),
        ("blank", [None] * 40),
    ],
)
def test_row_numbers_and_ids_are_no_features_unless_kept(read, name, values):
    text = table(**{name: values})
    assert read(RING, text).features.columns == ["x"]
    assert f"columns {name!r} hold ids, row numbers or nothing" in read.notes[0]
    assert read(RING, text, keep_column=3).features.columns == ["x", name]


@given(st.integers(0, 39), st.permutations(["a", "b", "c", "d"]), st.sampled_from([1, 2]), st.booleans())
def test_a_near_copy_of_the_labels_is_no_feature(read, wrong, names, merged, as_numbers):
    classes = CLASSES // merged
    copy = classes.copy()
    copy[wrong] = (copy[wrong] + 1) % 2
    honest = np.where(np.arange(40) % 4, classes, classes[::-1])
    features = table(copy=[ord(names[at]) if as_numbers else names[at] for at in copy], honest=honest)
    assert read(RING, features, table(label=classes)).features.columns == ["x", "honest"]
    assert "'copy' repeat the labels" in read.notes[-1]


def test_free_text_is_a_feature(read):
    texts = [f"Page {node} about {'cats' if node % 2 else 'dogs, mostly'}" for node in range(40)]
    assert read(RING, table(about=texts)).features["about"].to_list() == texts


@given(
    st.lists(st.dates(dt.date(1990, 1, 1), dt.date(2040, 1, 1)), min_size=2, max_size=2),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z"]),
)
def test_dates_in_the_usual_spellings(read, days, form):
    days = [*days, dt.date(2024, 12, 31)]
    text = "id;day\n" + "".join(f"{node};{day.strftime(form)}\n" for node, day in enumerate(days))
    assert read("0 2\n1 2\n", text).features["day"].to_list() == days


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "03/04/2024"], "line 2: .* with the day or with the month"),
        (["2024-02-01", "2024-02-31"], "line 3: .* is not a date"),
        (["1,500", "2"], "line 2: .* decimals or thousands"),
        (["12%", "15%"], "line 2: .* is not a number"),
    ],
)
def test_doubtful_cells_are_refused_and_the_advice_reads_them(read, cells, message):
    text = f"id;x\n1;{cells[0]}\n2;{cells[1]}\n"
    with pytest.raises(ValueError, match=message):
        read("1 2\n", text)
    assert read("1 2\n", text, text_column=2).features["x"].to_list() == cells


def test_one_error_lists_the_problems_of_all_columns_and_files(read):
    features = "id,a,b\n1,1,x\n2,two,2\n2,3,3\n4,four,4\n5,5,5\n"
    with pytest.raises(ValueError, match="already has a row") as error:
        read("1,2\n4,5\n", features, "id,label\n1,Dog\n2,dog\n4,cat\n4,bird\n", split="id,split\n1,trian\n")
    for problem in ("'two' in column 'a'", "likewise at 5", "'x' in column 'b'", "spelling", "second label", "'trian'"):
        assert problem in str(error.value)


def test_a_point_among_decimal_commas_may_mark_thousands(read):
    with pytest.raises(ValueError, match=r"line 3: .*'b' may mark decimals or thousands"):
        read("1 2\n", "id;a;b\n1;0,5;750\n2;1;1.080\n")
    assert read("1 2\n", "id;a;b\n1;0.5;750\n2;1;1.080\n").features["b"].to_list() == [750, 1.08]
