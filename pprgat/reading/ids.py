"""Ids are names: text, compared exactly."""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

#: What `loosely` leaves as it is: a plain whole number, or a name in lower-case ASCII.
ONE_SPELLING = r"^(0|[1-9][0-9]*|[a-z_]([ -@_-~]*[a-z0-9])?)$"


def numbered(count: int, first: int = 0) -> pl.Series:
    return pl.int_range(first, first + count, eager=True).cast(pl.String)


def in_order(groups: Iterable[pl.Series]) -> pl.Series:
    """The distinct ids, shortest first. Numbers count up, and no result depends on the order of a file's rows."""
    ids = pl.concat([group.unique().cast(pl.String).alias("id") for group in groups]).unique()
    return ids.to_frame().sort(pl.col("id").str.len_bytes(), "id").to_series()


def positions(wanted: pl.Series, ids: pl.Series) -> NDArray[np.int32]:
    """Where each wanted id stands among the distinct `ids`, or -1."""
    index = ids.cast(wanted.dtype, strict=False).alias("id").to_frame().with_row_index("position")
    found = wanted.alias("id").to_frame().join(index, on="id", how="left", maintain_order="left")
    return found["position"].cast(pl.Int32).fill_null(-1).to_numpy()


def factorize(groups: list[pl.Series]) -> tuple[pl.Series, NDArray[np.int32]]:
    """The distinct ids `in_order`, and where each given one stands among them. Integers count as their text."""
    if len({group.dtype for group in groups}) > 1:
        groups = [group.cast(pl.String) for group in groups]
    given = pl.concat([group.alias("id") for group in groups])
    ids = in_order([given])
    return ids, positions(given, ids)


def loosely(texts: pl.Series) -> pl.Series:
    """Equal for the spellings that spreadsheets and typing confuse: 7, 007, 7.0 and 7E+00; Dog and dog."""
    is_ascii = texts.str.len_bytes().equals(texts.str.len_chars())
    folded = (texts if is_ascii else texts.str.normalize("NFKC")).str.to_lowercase()
    if not folded.str.contains(r"^[\d.]|\.$").any():
        return folded
    exponents = pl.select(pl.when(folded.str.contains(r"^[\d.]+e\+\d+$")).then(folded)).to_series()
    folded = exponents.cast(pl.Float64, strict=False).cast(pl.String).fill_null(folded)
    return folded.str.replace(r"^0*(\d+?)([.,]0*)?$", "${1}").str.strip_chars_end(".")


def look_alikes(ids: pl.Series) -> pl.Series:
    """Among distinct ids, the first group that differ only in spelling."""
    if ids.str.contains(ONE_SPELLING).all():
        return ids.clear()
    loose = loosely(ids)
    return ids.filter(loose.is_in(loose.filter(loose.is_duplicated()).head(1).implode()))


def hint(missing: str, ids: pl.Series) -> str:
    alike = ids.filter((loosely(ids) == loosely(pl.Series([missing]))[0]) | ids.str.ends_with(f":{missing}"))
    return f" (there is {alike[0]!r}, and ids must match exactly)" if len(alike) else ""


def find(wanted: pl.Series, ids: pl.Series, origin: object) -> NDArray[np.int32]:
    """The positions of ids that must be among those read from `origin`."""
    found = positions(wanted, ids)
    if (found < 0).any():
        missing = wanted.filter(found < 0)[0]
        raise ValueError(f"{origin} has no node {missing!r}{hint(missing, ids)}")
    return found
