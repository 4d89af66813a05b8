"""A column with the type that its cells mean: numbers, Booleans, dates, durations, lists of numbers or text."""

from collections.abc import Callable

import polars as pl

from pprgat.reading.tables import Table
from pprgat.reading.text import NUMBER

NO_VALUE = "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "\\n"
FLOAT32_MAX = 3.4e38
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_GROUPED = r"\d{1,3}([,.'’\s]\d{2,3})+([.,]\d+)?"
_DURATION = r"^(?:(-?\d+) days?,? \+?)?(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?$"
_DAYS = "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"
_DAYS += "%d.%m.%y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y"  # type: ignore[assignment]
_CLOCKS = "", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"
#: A column has the first type that most of its cells look like. The other cells are then faults, not categories.
LOOKS = {
    "number": rf"^[-+−(]?\p{{Sc}}?\s?-?({NUMBER}|{_GROUPED}|inf|\d*\.\d+\pL+)(\s?[%\p{{Sc}}]|\s\pL{{1,3}})?[-)]?$",
    "boolean": "^(true|false)$",
    "date": r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?[- ]\pL{3,9}[- ]\d{2,4}"
    r"|\pL{3,9} \d\d?, \d{4})([t ]\d\d?:\d\d.{0,20})?$",
    "duration": _DURATION,
    "list": rf"^(\[\s*({_PLAIN}[,\s]*)*\]|{_PLAIN}([,;\s]+{_PLAIN}){{2,}})$",
}


def type_of(values: pl.Series) -> str:
    types = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "date", pl.Duration: "duration", pl.List: "list"}
    return "number" if values.dtype.is_numeric() else types.get(values.dtype.base_type(), "text")


def typed(table: Table, column: str, wanted: str | None = None, advice: str = "") -> pl.Series:
    """The column as the `wanted` type or, by default, as the one that it holds. Null is a missing value."""
    values = table.texts(column) if wanted == "text" else _stored(table, column)
    if wanted != "text" and table.cells[column].dtype == pl.String:
        values = _parsed(table, column, wanted, advice)
    elif wanted not in (None, type_of(values)):
        is_flag = type_of(values) == "boolean" and wanted == "number"
        values = values.cast(pl.UInt8) if is_flag else _parsed(table, column, wanted, advice)
    if values.dtype.is_float():
        table.refuse(values.abs() > FLOAT32_MAX, lambda row: f"{values[row]:g} in column {column!r} is too large")
    return values


def _stored(table: Table, column: str) -> pl.Series:
    values = table.cells[column]
    if isinstance(values.dtype, pl.Array):
        values = values.arr.to_list()
    if isinstance(values.dtype, pl.List):
        if values.dtype.inner.is_numeric() or values.dtype.inner in (pl.Boolean, pl.Null):
            return values if values.dtype.inner.is_float() else values.cast(pl.List(pl.Float64))
        if not values.dtype.inner.is_nested():
            return values.cast(pl.List(pl.String)).list.join(" ")
        return table.texts(column)
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        return values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if values.dtype in (pl.Decimal, pl.Time):
        return values.cast(pl.Duration("ns") if values.dtype == pl.Time else pl.Float64)
    return table.texts(column) if type_of(values) == "text" else values


def _parsed(table: Table, column: str, wanted: str | None, advice: str) -> pl.Series:
    texts = table.texts(column)
    if wanted in (None, "number"):
        numbers = texts.cast(pl.Float64, strict=False)
        if numbers.null_count() == texts.null_count():
            return numbers.fill_nan(None)
    lower = texts.str.to_lowercase()
    cells = lower.set(lower.is_in(NO_VALUE).fill_null(False), None)
    sample = cells.drop_nulls().gather_every(len(cells) // 1000 + 1)
    likely = (name for name, look in LOOKS.items() if 2 * sample.str.contains(look).sum() >= len(sample))
    if (wanted := wanted or next(likely, None)) is None:
        return texts
    parse, example = PARSERS[wanted]
    values = parse(table, cells)
    faulty = values.is_null() & cells.is_not_null()
    table.refuse(faulty, lambda row: f"{texts[row]!r} in column {column!r} is not {example}{advice}")
    return values.alias(column)


def _numbers(table: Table, cells: pl.Series) -> pl.Series:
    """A comma marks decimals if some cell shows it: ``1,5`` does, and ``1,500`` does not."""
    cells = cells.str.replace("−", "-", literal=True)
    commas = cells.str.contains(",", literal=True) & cells.str.contains(f"^{NUMBER}$")
    thousands = cells.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$")
    if cells.str.contains(r"^[^,]*\.[^,]*$").any() or not (commas & ~thousands).any():
        doubt = "may mark decimals or thousands. Write numbers like 1234.5"
        table.refuse(commas, lambda row: f"the comma in {cells[row]!r}, column {cells.name!r}, {doubt}")
    return cells.replace({"true": "1", "false": "0"}).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _booleans(table: Table, cells: pl.Series) -> pl.Series:
    meanings = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}
    return cells.replace_strict(meanings, default=None, return_dtype=pl.Boolean)


def _dates(table: Table, cells: pl.Series) -> pl.Series:
    """By the order of day, month and year that fits the most cells. Times with a zone become UTC."""
    cells = cells.str.replace(r"(\d)t(\d)", "${1} ${2}").str.replace(r"\s?(z|utc)$", "")

    def read(texts: pl.Series, day: str) -> pl.Series:
        forms = (pl.first().str.to_datetime(day + clock, time_unit="us", strict=False) for clock in _CLOCKS)
        dates = texts.to_frame().select(pl.coalesce(form.dt.replace_time_zone(None) for form in forms)).to_series()
        return dates.set((dates.dt.year() < 1000).fill_null(False), None)  # %Y takes the 24 of 1/2/24 for a year

    sample = cells.drop_nulls().head(20)
    days = [day for day in _DAYS if read(sample, day).count()] or [_DAYS[0]]
    best, *others = sorted((read(cells, day) for day in days), key=pl.Series.null_count)
    if others and others[0].null_count() == best.null_count():
        doubt = "may start with the day or with the month. Write dates like 2024-12-31"
        table.refuse(best != others[0], lambda row: f"{cells[row]!r} in column {cells.name!r} {doubt}")
    return best.dt.date() if (best == best.dt.truncate("1d")).all() else best


def _durations(table: Table, cells: pl.Series) -> pl.Series:
    days, hours, minutes, seconds = cells.str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64)
    total = ((days.fill_null(0) * 24 + hours) * 60 + minutes) * 60 + seconds.fill_null(0)
    return (total * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def _lists(table: Table, cells: pl.Series) -> pl.Series:
    whole = cells.str.contains(rf"^\[?\s*({_PLAIN}([,;\s]+{_PLAIN})*)?\s*\]?$").fill_null(False)
    return cells.set(~whole, None).str.extract_all(_PLAIN).cast(pl.List(pl.Float64))


PARSERS: dict[str, tuple[Callable[[Table, pl.Series], pl.Series], str]] = {
    "number": (_numbers, "a number like 1234.5"),
    "boolean": (_booleans, "true or false"),
    "date": (_dates, "a date like 2024-12-31"),
    "duration": (_durations, "a duration like 1:30:00"),
    "list": (_lists, "a list of numbers like [1, 2.5]"),
}
