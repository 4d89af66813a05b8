"""The one way from a user's features to a network's inputs. It is fitted in training and saved with the model."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from pprcore._helpers import checks
from pprcore._helpers.rows import RowSource, take_rows
from pprcore._helpers.sparse import csr_from_arrays
from pprgat.columns import drift
from pprgat.columns.curves import Curves, Floats, Integers, count_missing, robust, standard
from pprgat.columns.frames import Column, Features, as_columns
from pprgat.columns.raw import Part, in_blocks, normalized, parts_of, spread, stacked
from pprgat.reading.sources import Note, listed

SCALINGS = "auto", "none", "l1", "l2", "standard"
#: The fit reads at most this many rows, and fewer where they would hold more non-zero values than the second number.
SAMPLE_ROWS, SAMPLE_VALUES = 2**17, 2**20
#: The rows that decide whether encoded features are sparse, and whether they differ from those of training.
CHECKED_ROWS = 1024
SPARSE_BELOW = 0.4


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid")

    columns: list[Column] | None
    norm: Literal[0, 1, 2]


@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """Turns columns of numbers, dates, categories and text into scaled float32 features. Make one with `fit`.

    Examples
    --------
    >>> people = pl.DataFrame({"age": [31, None, 58, 44], "city": ["Paris", "Rome", "Rome", "Paris"]})
    >>> encoder = Encoder.fit(people)
    >>> encoder.names
    ['age', 'age is missing', 'city=Paris', 'city=Rome']
    >>> encoder.encode(people).take(np.array([0, 2])).shape
    (2, 4)
    """

    #: In the order of training. None for a matrix.
    columns: list[Column] | None
    #: 1 or 2 if rows first get an L1 or L2 norm of 1, else 0.
    norm: int
    #: One for each of the columns' features, then one for each indicator.
    curves: Curves
    #: The features that have an indicator for missing values.
    flagged: Integers
    #: Where each curve's output goes.
    places: Integers
    #: `drift.profile` of the training features.
    profile: Floats

    @classmethod
    def fit(
        cls,
        features: Features,
        scaling: str = "auto",
        equalize: bool = False,
        rows: NDArray[np.integer] | None = None,
        note: Note = warnings.warn,
    ) -> "Encoder":
        """Learn each column's encoding from a fixed sample of the rows.

        Parameters
        ----------
        features
            Whatever `as_columns` takes. NaN and null are missing values.
        scaling
            "auto" scales by rank. "standard" gives each feature a mean of 0 and a spread of 1, but keeps the zeros of
            sparse ones. "l1" and "l2" give each row a norm of 1. "none" keeps the numbers.
        equalize
            Then give all features the same root mean square.
        rows
            The rows to learn from; by default, all.
        note
            Is told of columns that give no features.

        Returns
        -------
        The fitted encoder.
        """
        features, scaling = as_columns(features), checks.choice("scaling", scaling, SCALINGS)
        count = features.shape[0] if rows is None else len(rows := checks.nodes("rows", rows, features.shape[0]))
        if not count:
            raise ValueError("features has no rows to learn from")
        chosen = spread(count, SAMPLE_ROWS) if rows is None else rows[spread(count, SAMPLE_ROWS)]
        if isinstance(features, pl.DataFrame):
            frame, chosen = features[chosen], np.arange(len(chosen))
            fitted = {cells.name: Column.fit(cells) for cells in frame}
            columns, unused = list(filter(None, fitted.values())), [name for name in fitted if not fitted[name]]
            if not columns:
                raise ValueError(f"features has no usable column: these are blank or never repeat: {listed(unused)}")
            if unused:
                note(f"these columns are blank or never repeat, like ids, and give no features: {listed(unused)}")
            parts = parts_of(frame, columns)
        else:
            columns, parts = None, [Part(features, np.arange(features.shape[1]))]
        per_row = stacked(parts, chosen[spread(len(chosen), 64)]).nnz // min(len(chosen), 64) + 1
        values = SAMPLE_VALUES if scaling == "auto" else 8 * SAMPLE_VALUES  # means are cheaper than ranks
        sample = stacked(parts, chosen[spread(len(chosen), max(values // per_row, CHECKED_ROWS))])
        profile, owners = drift.profile(sample), _owners(columns, sample.shape[1])

        # One indicator serves all the features of a column.
        flagged = np.flatnonzero((count_missing(sample) > 0) & (np.diff(owners, prepend=-1) > 0))
        if norm := {"l1": 1, "l2": 2}.get(scaling, 0):
            (sample,) = normalized([sample], norm)
        sample = sp.hstack([sample, _missing(sample, flagged)], format="csr")
        owners, width = np.r_[owners, owners[flagged]], sample.shape[1]
        if scaling == "auto":
            curves = robust(sample, owners, partial=sample.shape[0] < count)
        elif scaling == "standard":
            dense = [part.features for part in parts if not sp.issparse(part.values)]
            curves = standard(sample, centred=np.isin(np.arange(width), dense))
        else:
            curves = Curves.lines(np.zeros(width), np.ones(width), np.zeros(width))

        # Features are sorted by their column's name, so that moving a frame's columns changes nothing.
        by_name = (
            sorted(range(len(columns)), key=lambda at: (len(columns[at].name), columns[at].name)) if columns else []
        )
        order = np.argsort(np.argsort(by_name)[owners], kind="stable") if columns else np.arange(width)
        return cls(columns, norm, curves.equalized(sample) if equalize else curves, flagged, np.argsort(order), profile)

    @property
    def width(self) -> int:
        """The number of encoded features."""
        return len(self.places)

    @property
    def inputs(self) -> int:
        """The number of columns that are used."""
        return len(self.columns) if self.columns else self.profile.shape[1]

    @property
    def names(self) -> list[str]:
        """A name for each encoded feature."""
        inputs, owners = self._input_names(), _owners(self.columns, self.profile.shape[1])
        names = [name for column in self.columns for name in column.names()] if self.columns else inputs
        names = names + [f"{inputs[owner]} is missing" for owner in owners[self.flagged]]
        return [names[feature] for feature in np.argsort(self.places)]

    def _input_names(self) -> list[str]:
        return [column.name for column in self.columns] if self.columns else list(map(str, range(self.inputs)))

    def encode(self, features: Features, note: Note = warnings.warn) -> "Encoded":
        """Features like those of training, to be encoded as their rows are taken.

        Parameters
        ----------
        features
            Whatever `as_columns` takes. A frame's columns are matched by name, and other ones are ignored.
        note
            Is told of columns that are blank, mostly unseen or far from the training values.

        Returns
        -------
        A source of float32 rows, with `shape`, `sparse` and ``take(nodes)``.
        """
        parts = self._parts(as_columns(features))
        rows = spread(parts[0].values.shape[0], CHECKED_ROWS)
        sample, names = stacked(parts, rows), self._input_names()
        for change, owners in drift.changes(sample, self.profile, _owners(self.columns, sample.shape[1]), self.columns):
            if len(owners):
                note(f"these feature columns {change}: {listed([names[owner] for owner in owners])}")
        zero = self.curves.at_zero()
        filled = np.count_nonzero(zero[sample.indices] == 0) + sample.shape[0] * np.count_nonzero(zero)
        return Encoded(self, parts, sparse=bool(filled < SPARSE_BELOW * sample.shape[0] * self.width))

    def encode_all(self, rows: Features, sparse: bool) -> Any:
        """A few rows at once, without a look at how they differ from those of training."""
        return Encoded(self, self._parts(as_columns(rows)), sparse).take(np.arange(rows.shape[0]))

    def _parts(self, features: Features) -> list[Part]:
        width, columns = self.profile.shape[1], self.columns
        if isinstance(features, pl.DataFrame) and columns:
            return parts_of(features, columns)
        if named := [column.name for column in columns or () if column.kind not in ("number", "vector", "category")]:
            raise ValueError(f"features must be a table: the model was trained on text or dates in {listed(named)}")
        if features.shape[1] != width:
            raise ValueError(f"the model was trained on {width:,} features, not {features.shape[1]:,}")
        if isinstance(features, pl.DataFrame):
            return parts_of(features, [Column(name=name, kind="number") for name in features.columns])
        return [Part(features, np.arange(width))]

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A document for JSON and named arrays, which `restore` reads."""
        columns = [column.model_dump(exclude_defaults=True) for column in self.columns] if self.columns else None
        arrays = {"flagged": self.flagged, "places": self.places, "profile": self.profile, **self.curves._asdict()}
        return {"columns": columns, "norm": self.norm}, arrays

    @classmethod
    def restore(cls, document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Encoder":
        """The encoder whose `state` this is. A damaged one raises ValueError."""
        saved = _Document.model_validate(document)
        types = dict.fromkeys((*Curves._fields, "profile"), "float64")
        for name, dtype in (types | dict.fromkeys(("starts", "flagged", "places"), "int64")).items():
            if name not in arrays or arrays[name].dtype != dtype or arrays[name].ndim != 1 + (name == "profile"):
                raise ValueError(f"the encoder's array {name!r} is missing or of the wrong type")
        curves = Curves(*(arrays[name] for name in Curves._fields))
        flagged, places, profile = arrays["flagged"], arrays["places"], arrays["profile"]
        width = len(places) - len(flagged)
        if not (
            profile.shape == (3, len(_owners(saved.columns, width))) == (3, width)
            and np.array_equal(np.sort(places), np.arange(len(curves.fill)))
            and np.isin(flagged, np.arange(width)).all()
            and all(np.isfinite(array).all() for array in curves)
        ):
            raise ValueError("the encoder's arrays do not fit together")
        curves.at_zero()  # checks the curves' layout
        return cls(saved.columns, saved.norm, curves, flagged, places, profile)

    @classmethod
    def from_format_1(cls, scaler: Mapping[str, np.ndarray], schema: Mapping[str, Any] | None) -> "Encoder":
        """The scaling of a format 1 model, from its ``scaler.*`` arrays and its ``metadata["schema"]``."""
        scaler = {name.removeprefix("scaler."): array for name, array in scaler.items()}
        width, columns = len(scaler["mean"]), None
        places = np.argsort(scaler.get("order", np.arange(width)))
        if schema and schema["kind"] == "table":
            columns = []
            for name, pairs in groupby(zip(schema["names"], schema["categories"], strict=True), lambda pair: pair[0]):
                categories = [category for _, category in pairs if category is not None]
                columns.append({"name": name, "kind": "category" if categories else "number", "categories": categories})
        curves = Curves.lines(*(scaler[name][places] for name in ("offset", "factor", "mean")))
        profile = np.repeat([[0], [0], [np.inf]], width, axis=1)  # the training values were not kept
        arrays = {"flagged": np.arange(0), "places": places, "profile": profile, **curves._asdict()}
        return cls.restore({"columns": columns, "norm": 0}, arrays)


class Encoded(RowSource):
    """Features that are encoded as their rows are read, so that they are never copied whole."""

    def __init__(self, encoder: Encoder, parts: list[Part], sparse: bool) -> None:
        self.encoder, self.parts, self.shape = encoder, parts, (parts[0].values.shape[0], encoder.width)
        self.zero, self.sparse = encoder.curves.at_zero(), sparse

    def take(self, nodes: NDArray[np.integer]) -> Any:
        """The rows of checked `nodes`: a ``csr_array`` if `sparse`, else an array."""
        blocks = [self._encode(block) for block in in_blocks(self.parts, nodes)]
        return blocks[0] if len(blocks) == 1 else sp.vstack(blocks, format="csr") if self.sparse else np.vstack(blocks)

    def _encode(self, nodes: NDArray[np.integer]) -> Any:
        encoder, blocks = self.encoder, [take_rows(values, nodes) for values, _ in self.parts]
        blocks = normalized(blocks, encoder.norm) if encoder.norm else blocks
        parts = [Part(block, features) for block, (_, features) in zip(blocks, self.parts, strict=True)]
        for values, features in parts[:] if len(encoder.flagged) else ():
            _, own, flags = np.intersect1d(features, encoder.flagged, True, return_indices=True)
            parts.append(Part(_missing(values, own), encoder.profile.shape[1] + flags))
        scaled = [self._scale(*part) for part in parts]
        places = encoder.places[np.concatenate([features for _, features in parts])]
        if not self.sparse:
            dense = [block.toarray() if sp.issparse(block) else block for block in scaled]
            joined = dense[0] if len(dense) == 1 else np.hstack(dense)
            return joined if (np.diff(places) > 0).all() else joined.take(np.argsort(places), axis=1)
        joined = sp.hstack([sp.csr_array(block) for block in scaled], format="csr") if len(parts) > 1 else scaled[0]
        joined = sp.csr_array(joined)
        rows = csr_from_arrays(joined.data, places.astype(np.int32)[joined.indices], joined.indptr, len(places))
        rows.eliminate_zeros()
        rows.sort_indices()
        return rows

    def _scale(self, values: Any, features: Integers) -> Any:
        curves, zero = self.encoder.curves, self.zero[features]
        if not sp.issparse(values):
            return curves.at(values, features, np.float32)
        data = curves.at(values.data, features[values.indices], np.float64 if zero.any() else np.float32)
        if not zero.any():
            return csr_from_arrays(data, values.indices, values.indptr, len(features))
        shifted = csr_from_arrays(data - zero[values.indices], values.indices, values.indptr, len(features))
        rows = shifted + sp.csr_array(zero[None])[np.zeros(values.shape[0], np.intp)]
        return csr_from_arrays(rows.data.astype(np.float32), rows.indices, rows.indptr, len(features))


def _owners(columns: list[Column] | None, width: int) -> Integers:
    """The column of each feature."""
    return np.repeat(np.arange(len(columns)), [len(c.names()) for c in columns]) if columns else np.arange(width)


def _missing(values: Any, columns: Integers) -> Any:
    """1 where the given columns of a dense or CSR matrix are NaN."""
    picked = values[:, columns]
    if not sp.issparse(picked):
        return np.isnan(picked).astype(np.float32)
    picked.data = np.isnan(picked.data).astype(np.float32)
    picked.eliminate_zeros()
    return picked
