"""What a trained model expects of the features."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pprgat.reading.values import PARSERS

KINDS = {"matrix": "a matrix", "lists": "lists of feature ids", "table": "a table"}


class Schema(NamedTuple):
    """The features that a model was trained on, so that other files are read into the same columns and types.

    Examples
    --------
    >>> schema = Schema("table", ["age", "zip"], ["number", "text"])
    >>> Schema.from_json(schema.to_json()) == schema
    True
    """

    #: "table", "lists" or "matrix".
    kind: str
    #: Each column's name or number, or the feature ids.
    names: Sequence[str]
    #: For a table, each column's: "number", "boolean", "date", "duration", "list" or "text".
    types: Sequence[str] = ()

    @classmethod
    def numbered(cls, width: int) -> "Schema":
        """That of a matrix with this many columns."""
        return cls("matrix", list(map(str, range(width))), [])

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "names": list(self.names), "types": list(self.types)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Schema":
        """Of `to_json`, or of a saved model of format 1, which repeats a column's name for each of its categories."""
        kind, names, types = saved.get("kind"), saved.get("names", []), saved.get("types", [])
        if kind == "table" and "categories" in saved:
            columns = dict(zip(names, saved["categories"], strict=True))
            names, types = list(columns), ["number" if category is None else "text" for category in columns.values()]
        if kind not in KINDS or len(types) != len(names) * (kind == "table") or set(types) - {*PARSERS, "text"}:
            raise ValueError("the saved description of the features is damaged")
        return cls(kind, list(names), list(types))
