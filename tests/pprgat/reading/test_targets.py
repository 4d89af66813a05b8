import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from small_files import RING

NODES = [f"n{node}" for node in range(40)]


def table(**columns):
    return pl.DataFrame({"id": NODES[: len(next(iter(columns.values())))], **columns}, strict=False).write_csv()


@given(st.lists(st.none() | st.floats(0, 1e9), max_size=39), st.booleans())
def test_fractions_are_a_target_with_blanks_as_nan(read, values, as_frame):
    values = [0.25, *values]
    frame = pl.DataFrame({"id": NODES[: len(values)], "price": values})[::-1]
    data = read(RING, None, frame if as_frame else frame.write_csv())
    assert (data.task, data.targets, data.classes) == ("regression", ["price"], None)
    assert_array_equal(data.labels, np.array(values + [None] * (40 - len(values)), float))
    assert f"regression of 'price' on {frame['price'].count()} labelled nodes" in str(data)


@pytest.mark.parametrize(
    "values",
    [[5, 70, 900], [0.0, 1.0, None], ["1.5", "low", "high"], [True, False], range(40), range(1, 41), ["1st", "2nd"]],
)
def test_few_whole_numbers_codes_text_and_booleans_are_classes(read, values):
    data = read(RING, None, table(y=values))
    assert (data.task, data.targets, len(data.classes)) == ("classification", None, len(set(values) - {None}))


def test_many_whole_numbers_need_an_answer(read):
    ages = list(range(18, 58))
    for labels in (table(age=ages), pl.DataFrame({"id": NODES, "age": ages}), table(age=[f"${age}" for age in ages])):
        with pytest.raises(ValueError, match=r"40 numbers in 'age'.*--task regression or --task classification"):
            read(RING, None, labels)
    assert read(RING, None, table(age=ages), task="regression").labels.tolist() == ages
    assert read(RING, None, table(age=ages), task="classification").classes == list(map(str, ages))
    assert read(RING, None, table(**{"class": ages})).task == "classification"


def test_the_task_overrules_the_values(read):
    assert read(RING, None, table(y=[1.5, 10.5]), task="classification").classes == ["1.5", "10.5"]
    assert read(RING, None, table(y=[True, False]), task="regression").labels[:2].tolist() == [1, 0]
    assert read(RING).task is None
    with pytest.raises(ValueError, match="--task must be one of"):
        read(RING, task="ranking")


def test_several_targets_keep_their_names_and_their_own_blanks(read):
    text = table(a=[1.5, None, 3], b=[7, 8, None], x=[0.1, 0.2, 0.3])
    data = read("n0,n1\nn1,n2\n", text, text, label_column=("b", 2))
    assert (data.targets, data.features.columns) == (["b", "a"], ["x"])
    assert_array_equal(data.labels, [[7, 1.5], [8, np.nan], [np.nan, 3]])
    assert read(RING, None, text, task="regression").targets == ["a", "b", "x"]


@pytest.mark.parametrize("shape", [(4,), (4, 1), (4, 2)])
def test_an_array_of_targets(read, shape):
    values = np.ma.masked_equal(np.arange(np.prod(shape)).reshape(shape) + 0.5, 1.5)
    assert_array_equal(read("0 2\n1 3\n", None, values).labels, values.filled(np.nan).squeeze())


@pytest.mark.parametrize("mark", ["-1", "-999.0"])
def test_a_code_for_no_value_needs_an_answer(read, mark):
    text = table(y=["2.5", mark, "NA"])
    with pytest.raises(ValueError, match=f"line 3: .*--unlabelled={float(mark):g}"):
        read(RING, None, text)
    assert_array_equal(read(RING, None, text, unlabelled=f"{float(mark):g}").labels[:3], [2.5, np.nan, np.nan])
    assert read(RING, None, text, unlabelled="").labels[1] == float(mark)
    assert read(RING, None, table(y=[-0.5, -1.0])).labels[1] == -1


def test_a_comma_may_mark_decimals_or_several_labels(read):
    assert read(RING, None, "id;y\nn0;1,5\nn1;2\n").labels[:2].tolist() == [1.5, 2]
    with pytest.raises(ValueError, match="--multi-label"):
        read(RING, None, "id;y\nn0;1,2\nn1;2\nn2;1\n")


def test_a_word_among_the_targets_is_named(read):
    with pytest.raises(ValueError, match=r"line 4: 'soon' in column 'y'.*--unlabelled"):
        read(RING, None, table(y=["1.5", "2.5", "soon"]))


@given(st.integers(0, 1000))
def test_copies_of_a_target_in_any_units_are_no_features(read, seed):
    random = np.random.default_rng(seed)
    y, other = random.lognormal(size=(2, 40))
    copies = {"log": np.log(y), "inverse": 1 / y, "nearly": np.r_[y[:-1], -5], "cents": 100 * other}
    features = table(honest=y * random.lognormal(0, 0.5, 40), **copies)
    data = read(RING, features, table(y=y, other=other), task="regression", keep_column="log")
    assert data.features.columns == ["honest", "log"]
    assert "'inverse', 'nearly', 'cents' repeat the labels" in read.notes[0]


def test_a_column_of_remarks_never_takes_the_place_of_a_target(read):
    text = table(price=[0.5 + node for node in range(8)], remark=["checked"] * 8)
    with pytest.raises(ValueError, match="--label-column"):
        read(RING, None, text)
    both = pl.read_csv(text.encode())
    assert read("n0,n1\nn1,n2\n", both, both).classes == ["checked"]
    with pytest.raises(ValueError, match="--label-column"):
        read("n0,n1\nn1,n2\n", both, both, task="regression")


@pytest.mark.parametrize("prices", [["$1.50", "$2.25"], ["1 200,5", "3\xa0400,75"]])
def test_prices_with_a_sign_or_spaces_are_no_classes(read, prices):
    with pytest.raises(ValueError, match=r"line 2: .* is not a number"):
        read(RING, None, table(price=prices))
