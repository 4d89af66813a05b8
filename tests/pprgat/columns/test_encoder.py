"""Encoding new data: matching its columns, noticing changes, batches, and saved encoders."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
import scipy.sparse as sp
from encoding import encoded

from pprgat.columns import Encoder

FIXTURES = Path(__file__).parents[2] / "fixtures"


def notes_on(features, encoder):
    notes = []
    encoded(features, encoder, notes.append)
    return notes


@pytest.mark.parametrize("scaling", ["auto", "none", "l1", "l2", "standard"])
def test_the_order_of_columns_batches_and_saving_change_nothing(people, scaling):
    frame, random = people(), np.random.default_rng(0)
    shuffled = frame.select(random.permutation(frame.columns))
    encoder, other = Encoder.fit(frame, scaling), Encoder.fit(shuffled, scaling)
    whole = encoded(frame, encoder)
    assert other.names == encoder.names
    np.testing.assert_allclose(encoded(frame, other), whole, rtol=1e-6)
    np.testing.assert_array_equal(encoded(shuffled.with_columns(extra=1), encoder), whole)
    for rows in [], [0], random.integers(600, size=50):
        rows = np.array(rows, np.int32)
        np.testing.assert_array_equal(encoded(frame[rows], encoder), whole[rows])
        np.testing.assert_array_equal(sp.csr_array(encoder.encode(frame).take(rows)).toarray(), whole[rows])
    document, arrays = encoder.state()
    saved = json.loads(json.dumps(document, allow_nan=False)), safetensors.numpy.load(safetensors.numpy.save(arrays))
    np.testing.assert_array_equal(encoded(frame, Encoder.restore(*saved)), whole)


def test_frames_of_numbers_and_arrays_stand_in_for_each_other():
    x = np.random.default_rng(0).lognormal(size=(50, 3))
    x[3, 0] = np.nan
    frame = pl.DataFrame(x, ["c", "a", "b"])
    for encoder in Encoder.fit(frame), Encoder.fit(x):
        for given in frame, sp.csr_array(x):
            np.testing.assert_allclose(encoded(given, encoder), encoded(x, encoder), atol=1e-6)
        with pytest.raises(ValueError, match="trained on 3 features, not 2"):
            encoder.encode(x[:, :2])


def test_columns_that_do_not_fit_are_named(people):
    frame = people()
    encoder = Encoder.fit(frame)
    with pytest.raises(ValueError, match=r"lacks .* 'age', 'bio'"):
        encoder.encode(frame.drop("age", "bio"))
    with pytest.raises(ValueError, match=r"must be a table.*'city'"):
        encoder.encode(np.zeros((4, encoder.width)))
    for name, cells in [("income", "city"), ("joined", "age"), ("vector", pl.lit([1.0, 2.0])), ("income", "joined")]:
        with pytest.raises(ValueError, match=f"column '{name}'"):
            encoder.encode(frame.with_columns(**{name: cells}))


@pytest.mark.parametrize("trained_on", [40, 600])
@pytest.mark.parametrize("seed", range(1, 5))
def test_fresh_data_get_no_note(people, trained_on, seed):
    encoder = Encoder.fit(people(trained_on))
    for rows in 2, 30, 1500:
        assert notes_on(people(rows, seed), encoder) == []


def test_fresh_word_counts_get_no_note():
    random = np.random.default_rng(0)
    counts = sp.csr_array(random.integers(1, 9, (1100, 500)) * (random.random((1100, 500)) < 0.03))
    assert notes_on(counts[100:], Encoder.fit(counts[:100])) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": None, "city": None}, "blank, or mostly so: 'age', 'city'"),
        ({"income": np.nan, "joined": None, "vector": None, "tags": None}, "so: 'income', 'joined', 'vector', 'tags'"),
        ({"income": pl.col("income") / 100, "age": pl.col("age") * 12}, "other units: 'income', 'age'"),
        ({"vector": pl.col("vector") / 100}, "other units: 'vector'"),
        ({"city": pl.col("city").str.head(1)}, "did not see: 'city'"),
    ],
)
def test_changed_columns_are_named(people, change, message):
    (note,) = notes_on(people(200, seed=1).with_columns(**change), Encoder.fit(people()))
    assert note.endswith(message)


def test_mapped_features_are_never_copied_whole(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float16, (4_000_000, 64))
    x[::2000] = 1
    tracemalloc.start()
    rows = Encoder.fit(x).encode(x).take(np.array([2000, 1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.count_nonzero(axis=1).tolist() == [64, 0]
    assert peak < x.nbytes / 10


@pytest.mark.parametrize("name", ["starts", "knots", "levels", "slopes", "fill", "flagged", "places", "profile"])
def test_damaged_arrays_are_refused(people, name):
    document, arrays = Encoder.fit(people(50)).state()
    for damaged in arrays[name][:-1], arrays[name].astype(np.float32), None:
        with pytest.raises(ValueError, match="array"):
            Encoder.restore(document, {k: v for k, v in (arrays | {name: damaged}).items() if v is not None})
    with pytest.raises(ValueError, match="do not fit"):
        Encoder.restore(document | {"columns": document["columns"][1:]}, arrays)


def test_format_1_models_keep_their_scaling():
    folder = FIXTURES / "format-1"
    manifest = json.loads((folder / "with-features/model.json").read_text())
    arrays = safetensors.numpy.load_file(folder / "with-features" / manifest["weights"])
    scaler = {name.removeprefix("scaler."): array for name, array in arrays.items() if name.startswith("scaler.")}
    frame = pl.read_csv(folder / "nodes.csv").cast({"a": pl.Float64})
    frame[0, "a"], frame[1, "colour"], frame[2, "colour"] = None, None, "RED."
    colour = frame["colour"].replace("RED.", "red").to_numpy()
    x = np.column_stack([frame["a"], frame["b"], colour == "blue", colour == "red"])
    for order in {}, {"order": np.array([2, 3, 0, 1])}, {"order": np.array([1, 2, 3, 0])}:
        ordered = x[:, order.get("order", slice(None))]
        expected = (np.where(np.isnan(ordered), scaler["mean"], ordered) - scaler["offset"]) * scaler["factor"]
        saved = {name: scaler[name] for name in ("mean", "offset", "factor")} | order
        encoder = Encoder.from_format_1(saved, manifest["metadata"]["schema"])
        for given in frame, x, sp.csr_array(x):
            np.testing.assert_allclose(encoded(given, Encoder.restore(*encoder.state())), expected, rtol=1e-6)
        np.testing.assert_array_equal(encoded(x, Encoder.from_format_1(saved, None)), np.float32(expected))
