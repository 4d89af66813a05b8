"""A frame's typed columns as plain numbers: dates become times and cycles, text becomes categories and words."""

import sys
from typing import Any, Literal

import numpy as np
import polars as pl
import scipy.sparse as sp
from pydantic import BaseModel, ConfigDict, Field

from pprcore._helpers.rows import RowSource, checked_features
from pprcore._helpers.sparse import is_canonical

type Features = np.ndarray | sp.csr_array | RowSource | pl.DataFrame

MOST_TERMS = 50_000
#: Chinese is written without spaces. Ids, addresses and decimals stay whole.
WORD = r"\p{Han}|[\w--\p{Han}]+(?:[-'.@][\w--\p{Han}]+)*"
CYCLES = {"date": ("year", "week"), "datetime": ("year", "week", "day")}


def as_columns(features: object) -> Features:
    """Check a user's features, and give them in a form that `Encoder` reads. An array is not copied.

    Parameters
    ----------
    features
        An array, a tensor, a sparse matrix, or a pandas or polars frame, with a row per node.

    Returns
    -------
    A NumPy array, a CSR matrix or a polars frame.

    Examples
    --------
    >>> as_columns([[1, 2], [3, 4]]).shape
    (2, 2)
    """
    if (pandas := sys.modules.get("pandas")) and isinstance(features, pandas.DataFrame):
        names = pl.Series([str(name) for name in features.columns], dtype=pl.String)
        if names.is_duplicated().any():
            raise ValueError(f"features has two columns called {names.filter(names.is_duplicated())[0]!r}")
        features = pl.DataFrame([_from_pandas(str(name), cells) for name, cells in features.items()])
    if isinstance(features, pl.DataFrame):
        return features
    if isinstance(features, np.ma.MaskedArray):
        features = np.ma.filled(features.astype(np.float64), np.nan)
    matrix = checked_features(features)
    if sp.issparse(matrix) and not is_canonical(matrix.indptr, matrix.indices):
        matrix = sp.csr_array(matrix.astype(np.promote_types(matrix.dtype, np.float32)))
        matrix.sum_duplicates()
    return matrix


def _from_pandas(name: str, cells: Any) -> pl.Series:
    """polars's own conversion needs pyarrow."""
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biuf":
        return pl.Series(name, cells.to_numpy())
    if cells.dtype.name == "category":
        cells = cells.cat.rename_categories(str)
    values = cells.astype(object).where(cells.notna(), None).tolist()
    series = pl.Series(name, [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in values], strict=False)
    if series.null_count() > cells.isna().sum():
        raise TypeError(f"column {name!r} mixes values of different types")
    return series


class Column(BaseModel):
    """What was learned of one column of a frame."""

    model_config = ConfigDict(extra="forbid")

    name: str
    #: "tags" are lists of terms. "category" is the text of a format 1 model, where a blank is no category.
    kind: Literal["number", "vector", "date", "datetime", "text", "tags", "category"]
    #: The length of a vector.
    size: int = Field(default=1, ge=1)
    categories: list[str] = []
    words: list[str] = []
    #: The share of the training cells that had none of these terms.
    unseen: float = Field(default=0, ge=0, le=1)

    @classmethod
    def fit(cls, cells: pl.Series) -> "Column | None":
        """None if there is nothing to learn from."""
        name, dtype, cells = cells.name, cells.dtype, cells.drop_nulls()
        if not len(cells):
            return None
        if dtype in (pl.Date, pl.Datetime):
            return cls(name=name, kind="date" if dtype == pl.Date else "datetime")
        if dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean:
            return cls(name=name, kind="number")
        if isinstance(dtype, pl.List | pl.Array):
            sizes = cells.cast(pl.List(dtype.inner)).list.len()
            sizes = sizes.filter(sizes > 0).unique()
            if (dtype.inner.is_numeric() or dtype.inner == pl.Boolean) and len(sizes) == 1:
                return cls(name=name, kind="vector", size=sizes[0])
            if dtype.inner.is_float() or dtype.inner.is_nested():
                raise ValueError(f"column {name!r} must hold flat lists of numbers that all have one length")
            column = cls(name=name, kind="tags", words=_repeated(_words(cells, "tags")))
        elif dtype in (pl.String, pl.Categorical, pl.Enum):
            # A value that repeats is a category, and a word that different values share is a word. Most text has both.
            spelled = cells.cast(pl.String).str.strip_chars().replace("", None).drop_nulls()
            values = pl.DataFrame({"key": _keys(spelled, "text"), "spelled": spelled})
            values = values.group_by("key").agg(pl.col("spelled").min(), pl.len())
            common = values.filter(pl.col("len") > 1).sort("len", "key", descending=[True, False]).head(MOST_TERMS)
            words = _repeated(_words(values["key"], "text"))
            column = cls(name=name, kind="text", categories=common.sort("key")["spelled"].to_list(), words=words)
        else:
            raise TypeError(f"column {name!r} holds {dtype}, where numbers, dates, text or lists are needed")
        if not column.names():
            return None
        column.unseen = float(np.mean(np.diff(column.terms(cells).indptr) == 0))
        return column

    @property
    def is_text(self) -> bool:
        return self.kind in ("text", "tags", "category")

    def names(self) -> list[str]:
        if self.is_text:
            return [f"{self.name}={value}" for value in self.categories] + [f"{self.name}: {w}" for w in self.words]
        if self.kind == "vector":
            return [f"{self.name}[{at}]" for at in range(self.size)]
        waves = [f"{self.name}: {wave} of {cycle}" for cycle in CYCLES.get(self.kind, ()) for wave in ("sin", "cos")]
        return [self.name, *waves]

    def numbers(self, cells: pl.Series) -> np.ndarray:
        """(rows, features), with NaN for a blank."""
        if cells.null_count() == len(cells):
            return np.full((len(cells), len(self.names())), np.nan, np.float32)
        if (self.kind in CYCLES) != (cells.dtype in (pl.Date, pl.Datetime)):
            raise TypeError
        precision = pl.Float32 if getattr(cells.dtype, "inner", cells.dtype) == pl.Float32 else pl.Float64
        if self.kind == "vector":
            lists = cells.cast(pl.List(precision))
            return pl.select(pl.when(lists.list.len() > 0).then(lists).list.to_array(self.size)).to_series().to_numpy()
        if self.kind in CYCLES:
            time = (cells.cast(pl.Datetime("ms")) if cells.dtype == pl.Date else cells).dt
            turns = time.ordinal_day() / 366, time.weekday() / 7, time.hour() / 24 + time.minute() / 1440
            angles = [2 * np.pi * turn.to_numpy() for turn in turns[: len(CYCLES[self.kind])]]
            waves = [wave(angle).round(6) for angle in angles for wave in (np.sin, np.cos)]
            return np.column_stack([time.epoch("ms").to_numpy(), *waves])
        if cells.dtype == pl.Duration:
            cells = cells.dt.total_seconds(fractional=True)
        return cells.cast(precision).to_numpy()[:, None]

    def terms(self, cells: pl.Series) -> sp.csr_array:
        """(rows, features), with 1 for each term of a cell. A blank has NaN as its first feature."""
        if self.kind == "tags":
            return _present(_words(cells, "tags"), self.words, cells.is_null())
        keys = _keys(cells, self.kind)
        distinct = keys.unique()
        categories = _keys(pl.Series(self.categories, dtype=pl.String), "text") if self.kind == "text" else None
        # Each distinct value is split once. A category's key has a space in front, which no word has.
        terms = pl.select(pl.concat_list(" " + distinct, _words(distinct, "text") if self.words else [])).to_series()
        known = [f" {key}" for key in (self.categories if categories is None else categories)] + self.words
        rows = keys.replace_strict(distinct, np.arange(len(distinct)), return_dtype=pl.Int64).to_numpy()
        return _present(terms, known, distinct.is_null() & (self.kind == "text"))[rows]


def _keys(cells: pl.Series, kind: str) -> pl.Series:
    """Text without the differences that carry no meaning."""
    keys = cells.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
    return keys.str.strip_chars_end(".") if kind == "category" else keys.str.strip_chars().replace("", None)


def _words(cells: pl.Series, kind: str) -> pl.Series:
    """Each cell's distinct words or tags."""
    return (cells.cast(pl.List(pl.String)) if kind == "tags" else cells.str.extract_all(WORD)).list.unique()


def _repeated(lists: pl.Series) -> list[str]:
    """The commonest terms that are in several of the lists, but not in all."""
    counts = lists.explode().drop_nulls().alias("term").value_counts()
    counts = counts.filter(pl.col("count") > 1, pl.col("count") < len(lists))
    return counts.sort("count", "term", descending=[True, False]).head(MOST_TERMS)["term"].sort().to_list()


def _present(lists: pl.Series, known: list[str], blank: pl.Series) -> sp.csr_array:
    pairs = lists.alias("term").to_frame().with_row_index("row").explode("term")
    found = pairs.join(pl.DataFrame({"term": known}).with_row_index("feature"), on="term")
    blanks = blank.arg_true().to_numpy()
    values = np.r_[np.ones(len(found), np.float32), np.full(len(blanks), np.nan, np.float32)]
    places = np.r_[found["row"].to_numpy(), blanks], np.r_[found["feature"].to_numpy(), 0 * blanks]
    return sp.csr_array((values, places), shape=(len(lists), len(known)))
