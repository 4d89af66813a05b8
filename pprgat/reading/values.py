"""A column with the type that its cells mean: numbers, Booleans, dates, lists of numbers or text."""

import polars as pl

from pprgat.reading.tables import Table
from pprgat.reading.text import NUMBER

NO_VALUE = "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-", "\\n"
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_GROUPED = r"\d{1,3}([,.'’\s]\d{2,3})+([.,]\d+)?"
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"]
_DAYS += ["%d.%m.%y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y"]
_CLOCKS = "", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"
#: A column has the first type that most of its cells look like. The other cells are then faults, not categories.
LOOKS = {
    "boolean": "^(true|false)$",
    "date": r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?[- ]\pL{3,9}[- ]\d{2,4}"
    r"|\pL{3,9} \d\d?, \d{4})([t ]\d\d?:\d\d.{0,20})?$",
    "number": rf"^[-+−(]?\p{{Sc}}?\s?-?({NUMBER}|{_GROUPED}|inf|\d*\.\d+\pL+)(\s?[%\p{{Sc}}]|\s\pL{{1,3}})?[-)]?$",
    "list": rf"^(\[\s*({_PLAIN}[,\s]*)*\]|{_PLAIN}([,;\s]+{_PLAIN}){{2,}})$",
}


def type_of(values: pl.Series) -> str:
    if values.dtype in (pl.List, pl.Array, pl.Date, pl.Datetime):
        return "list" if values.dtype.is_nested() else "date"
    return (
        "number"
        if values.dtype.is_numeric()
        else {pl.Boolean: "boolean", pl.Duration: "duration"}.get(values.dtype.base_type(), "text")
    )


def typed(table: Table, column: str, wanted: str | None = None, advice: str = "") -> pl.Series:
    """The column as the `wanted` type or, by default, as the one that it holds. Null is a missing value."""
    if (stored := table.cells[column]).dtype != pl.String and wanted in (None, type_of(stored)):
        return table.texts(column) if type_of(stored) == "text" else stored
    texts = table.texts(column)
    if wanted in (None, "number") and (numbers := texts.cast(pl.Float64, strict=False)).count() == texts.count():
        return numbers.fill_nan(None)
    cells = texts.str.to_lowercase().replace(NO_VALUE, None)
    sample = cells.drop_nulls().gather_every(len(cells) // 1000 + 1)
    likely = (name for name, look in LOOKS.items() if 2 * sample.str.contains(look).sum() >= len(sample))
    if (wanted := wanted or next(likely, "text")) not in PARSERS:
        return texts
    parse, example = PARSERS[wanted]
    faulty = (values := parse(table, cells)).is_null() & cells.is_not_null()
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
    return cells.replace_strict({"true": True, "false": False, "1": True, "0": False}, default=None)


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


def _lists(table: Table, cells: pl.Series) -> pl.Series:
    whole = cells.str.contains(rf"^\[?\s*({_PLAIN}([,;\s]+{_PLAIN})*)?\s*\]?$").fill_null(False)
    return cells.set(~whole, None).str.extract_all(_PLAIN).cast(pl.List(pl.Float64))


PARSERS = {
    "number": (_numbers, "a number like 1234.5"),
    "boolean": (_booleans, "true or false"),
    "date": (_dates, "a date like 2024-12-31"),
    "list": (_lists, "a list of numbers like [1, 2.5]"),
}
