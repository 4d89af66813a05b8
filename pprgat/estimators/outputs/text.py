"""Values and tables as text for a terminal."""

from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len


def as_text(value: Any) -> str:
    """An id, a class or a number for a terminal or a plot, with control characters made visible."""
    if value is None or isinstance(value, float):
        return "" if value is None else f"{value:.6g}"
    text = "|".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def aligned(rows: Sequence[Sequence[Any]], sides: str = "<") -> str:
    """`sides` has "<" or ">" for the first columns. The others stand to the right."""
    texts = [list(map(as_text, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]

    def padded(cell: str, width: int, side: str) -> str:
        return f"{cell:{side}{width + len(cell) - cell_len(cell)}}"

    return "\n".join("  ".join(map(padded, row, widths, sides.ljust(len(row), ">"))).rstrip() for row in texts)
