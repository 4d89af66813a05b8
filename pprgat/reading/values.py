"""A column with the type that its cells mean: numbers, Booleans, dates, lists of numbers or text."""

import polars as pl

from pprgat.reading.tables import NO_VALUE, Table
from pprgat.reading.text import NUMBER

_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_GROUPED = r"\d{1,3}([,.'’\s]\d{2,3})+([.,]\d+)?"
_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"]
_DAYS += ["%d.%m.%y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%B %d, %Y"]
_CLOCKS = "", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %I:%M %p", " %I:%M:%S %p"
TYPES: dict[object, str] = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "date", pl.Duration: "duration"}
TYPES |= {pl.List: "list", pl.Array: "list"}
EXAMPLES = {"number": "1234.5", "boolean": "true", "date": "2024-12-31", "list": "[1, 2.5]"}
#: A column has the first type that most of its cells look like. The other cells are then faults, not categories.
LOOKS = {
    "boolean": "^(true|false)$",
    "date": r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?[- ]\pL{3,9}[- ]\d{2,4}"
    r"|\pL{3,9} \d\d?, \d{4})([t ]\d\d?:\d\d.{0,20})?$",
    "number": rf"^[-+(]?\p{{Sc}}?\s?-?({NUMBER}|{_GROUPED}|inf|\d*\.\d+\pL+)(\s?[%\p{{Sc}}]|\s\pL{{1,3}})?[-)]?$",
    "list": rf"^(\[\s*({_PLAIN}[,\s]*)*\]|{_PLAIN}([,;\s]+{_PLAIN}){{2,}})$",
}


def type_of(values: pl.Series) -> str:
    return "number" if values.dtype.is_numeric() else TYPES.get(values.dtype.base_type(), "text")


def typed(table: Table, column: str, wanted: str | None = None, advice: str = "") -> pl.Series:
    """The column as the `wanted` type or, by default, as the one that it holds. Null is a missing value."""
    if (stored := table.cells[column]).dtype != pl.String and wanted in (None, type_of(stored)):
        return table.texts(column) if type_of(stored) == "text" else stored
    texts = table.texts(column)
    if wanted in (None, "number") and (numbers := texts.cast(pl.Float64, strict=False)).count() == texts.count():
        if table.has_decimal_commas and (points := texts.str.contains(".", literal=True)).any():
            doubtful = points & texts.filter(points).str.contains(r"^-?[1-9]\d?\d?\.\d{3}$").all()
            table.refuse(doubtful, lambda row: f"the point in {column!r} may mark decimals or thousands{advice}")
        return numbers.fill_nan(None)
    cells = texts.str.to_lowercase().str.replace("−", "-", literal=True).replace(NO_VALUE, None)
    sample = cells.drop_nulls().gather_every(len(cells) // 1000 + 1)
    likely = (name for name, look in LOOKS.items() if 2 * sample.str.contains(look).sum() >= len(sample))
    match wanted := wanted or next(likely, "text"):
        case "number":
            values = _numbers(table, cells)
        case "boolean":
            values = cells.replace_strict({"true": True, "false": False, "1": True, "0": False}, default=None)
        case "date":
            values = _dates(table, cells)
        case "list":
            is_list = cells.str.contains(rf"^\[?\s*({_PLAIN}([,;\s]+{_PLAIN})*)?\s*\]?$")
            values = cells.set(~is_list, None).str.extract_all(_PLAIN).cast(pl.List(pl.Float64))
        case _:
            return texts
    problem = f"in column {column!r} is not a {wanted} like {EXAMPLES[wanted]}{advice}"
    table.refuse(values.is_null() & cells.is_not_null(), lambda row: f"{texts[row]!r} {problem}")
    return values.alias(column)


def _numbers(table: Table, cells: pl.Series) -> pl.Series:
    """A comma marks decimals if some cell shows it: ``1,5`` does, and ``1,500`` does not."""
    commas = cells.str.contains(",", literal=True) & cells.str.contains(f"^{NUMBER}$")
    thousands = cells.str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$")
    if cells.str.contains(r"^[^,]*\.[^,]*$").any() or not (commas & ~thousands).any():
        doubt = "may mark decimals or thousands. Write numbers like 1234.5"
        table.refuse(commas, lambda row: f"the comma in {cells[row]!r}, column {cells.name!r}, {doubt}")
    return cells.replace({"true": "1", "false": "0"}).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _dates(table: Table, cells: pl.Series) -> pl.Series:
    """By the order of day, month and year that fits the most cells. Times with a zone become UTC."""
    cells = cells.str.replace(r"(\d)t(\d)", "${1} ${2}").str.replace(r"\s?(z|utc)$", "")

    def read(texts: pl.Series, day: str) -> pl.Series:
        forms = (pl.first().str.to_datetime(day + clock, time_unit="us", strict=False) for clock in _CLOCKS)
        dates = texts.to_frame().select(pl.coalesce(form.dt.replace_time_zone(None) for form in forms)).to_series()
        return dates.set((dates.dt.year() < 1000).fill_null(False), None)  # %Y takes the 24 of 1/2/24 for a year

    days = [day for day in _DAYS if read(cells.drop_nulls().head(20), day).count()] or [_DAYS[0]]
    best, *others = sorted((read(cells, day) for day in days), key=pl.Series.null_count)
    if others and others[0].null_count() == best.null_count():
        doubt = "may start with the day or with the month. Write dates like 2024-12-31"
        table.refuse(best != others[0], lambda row: f"{cells[row]!r} in column {cells.name!r} {doubt}")
    return best.dt.date() if (best == best.dt.truncate("1d")).all() else best
