"""Each kind of column, as polars and pandas hold it."""

import datetime as dt
import sys
import tracemalloc
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from encoding import encoded
from sklearn.linear_model import LogisticRegression

from pprgat.columns import Encoder, as_columns

DAYS = [dt.date(2020, 1, 1) + dt.timedelta(day) for day in range(900)]
RANKS = np.random.default_rng(0).integers(3, size=900)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (DAYS, [day.year > 2020 for day in DAYS]),
        (DAYS, [day.weekday() > 4 for day in DAYS]),
        (DAYS, [day.month in (6, 7, 8) for day in DAYS]),
        ([dt.datetime(2020, 1, 1) + dt.timedelta(hours=7 * n) for n in range(900)], np.arange(900) * 7 % 24 < 12),
        ([dt.timedelta(milliseconds=rank) for rank in RANKS.tolist()], RANKS),
        (np.array(["1st", "2nd", "3rd"])[RANKS], RANKS),
        (pl.Series(np.array(["a", "b", "c"])[RANKS], dtype=pl.Categorical), RANKS),
        (RANKS == 1, RANKS == 1),
        ([1.5 if rank else None for rank in RANKS], RANKS == 0),
        ([f"Order {n} was {['late', 'Fine', 'lost'][rank]}, sadly." for n, rank in enumerate(RANKS)], RANKS),
        ([f"{n}我喜欢{'猫狗鱼'[rank]}" for n, rank in enumerate(RANKS)], RANKS),
        (np.eye(3)[RANKS], RANKS),
        ([[rank] + [9] * (n % 2) for n, rank in enumerate(RANKS.tolist())], RANKS),
    ],
)
def test_each_kind_of_column_can_be_learned_from(cells, labels):
    x = encoded(pl.DataFrame({"column": cells, "noise": np.random.default_rng(1).random(900)}))
    order, labels = np.random.default_rng(2).permutation(900), np.array(labels)
    assert (
        LogisticRegression().fit(x[order[:600]], labels[order[:600]]).score(x[order[600:]], labels[order[600:]]) > 0.96
    )


def test_names_say_what_each_feature_is():
    frame = pl.DataFrame({"city": ["Paris", " paris", "Rome", "Rome", ""], "bio": ["a cat", "cat", "dog", "b", "c"]})
    encoder = Encoder.fit(frame, "none")
    assert encoder.names == ["bio: cat", "city=Paris", "city=Rome", "city is missing"]
    assert (encoder.inputs, encoder.width) == (2, 4)
    assert encoded(frame, encoder).T.tolist() == [[1, 1, 0, 0, 0], [1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 0, 1]]
    assert Encoder.fit(np.array([[1, 2], [3, np.nan]])).names == ["0", "1", "1 is missing"]


@pytest.mark.parametrize("distinct", [3, 30, 300, 449, 451, 900])
def test_there_is_no_cliff_between_categories_and_free_text(distinct):
    values = np.arange(900) % distinct
    x = encoded(pl.DataFrame({"job": [f"{['cook', 'nurse', 'pilot'][value % 3]} no{value}" for value in values]}))
    assert LogisticRegression().fit(x[:600], values[:600] % 3).score(x[600:], values[600:] % 3) == 1


@pytest.mark.parametrize("spell", ["user_{}".format, "Item {}".format, "{}@example.org".format, lambda n: None])
def test_ids_and_blank_columns_give_no_features(spell):
    random, notes = np.random.default_rng(0), []
    uuids = [str(uuid.UUID(bytes=random.bytes(16))) for _ in range(2000)]
    frame = pl.DataFrame({"x": np.arange(2000), "name": list(map(spell, range(2000))), "uuid": uuids})
    assert Encoder.fit(frame, note=notes.append).names == ["x"]
    assert len(notes) == 1
    assert "'name', 'uuid'" in notes[0]
    with pytest.raises(ValueError, match=r"no usable column.*'name'"):
        Encoder.fit(frame.drop("x"))


def test_many_categories_stay_sparse():
    codes = np.random.default_rng(0).integers(1000, size=(200_000, 5))
    frame = pl.DataFrame(codes).cast(pl.String)
    tracemalloc.start()
    rows = Encoder.fit(frame).encode(frame, note=pytest.fail).take(np.arange(200_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows.shape, rows.nnz) == ((200_000, 5000), 1_000_000)
    assert peak < 150e6


def test_pandas_frames_are_read_like_polars_ones_without_pyarrow(people, monkeypatch):
    frame = people()
    theirs = pd.DataFrame(frame.to_dict(as_series=False))
    theirs = theirs.astype({"age": "Int64", "member": "boolean", "city": "category"})
    theirs["vector"] = [vector and np.array(vector) for vector in theirs["vector"]]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    np.testing.assert_array_equal(encoded(theirs), encoded(frame))


def test_other_containers_are_read():
    torch = pytest.importorskip("torch")
    x = np.float32([[1, 0], [0, 2], [3, 0]])
    twice = sp.csr_array(([1, 2, 1, 2], [0, 1, 0, 0], [0, 1, 2, 4]))
    for given in torch.tensor(x), torch.tensor(x).to_sparse(), sp.lil_matrix(x), twice, x.tolist(), pd.DataFrame(x):
        np.testing.assert_array_equal(encoded(given, scaling="none"), x)
    assert Encoder.fit(pd.DataFrame({"a": pd.cut([1, 2, 8, 9], [0, 5, 9])})).names == ["a=(0, 5]", "a=(5, 9]"]
    assert np.isnan(as_columns(np.ma.masked_equal(x, 2))[1, 1])


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns called 'a'"),
        (pd.DataFrame({"a": [{1}, {2}]}), "column 'a'"),
        (pl.DataFrame({"a": [b"x", b"x"]}), "column 'a' holds Binary"),
        (pl.DataFrame({"a": [[1.0], [1.0, 2.0]]}), "column 'a' .* one length"),
        (np.array([["a"]]), "must hold numbers"),
        (np.zeros((0, 2)), "no rows"),
    ],
)
def test_what_cannot_be_read_is_named(features, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Encoder.fit(features)
