"""Finding the parts, measuring one, and keeping its rows in ``PART.json``."""

import json
import sys
from importlib import import_module
from pathlib import Path

from pprcore._helpers.files import atomic_path

from ..measure import Comparison
from ._report import duration, times

FIRST = "precompute", "dgl", "layers", "steps", "mixed", "keras", "batching"


def names() -> list[str]:
    """Read, not imported: a part may load a framework."""
    found = [
        path.stem for path in Path(__file__).parent.glob("[!_]*.py") if "def comparisons(" in path.read_text("utf-8")
    ]
    return [name for name in FIRST if name in found] + sorted(set(found) - set(FIRST))


def measure(part: str, folder: Path) -> None:
    rows: list[Comparison] = []

    def save(finished: bool) -> None:
        with atomic_path(folder / f"{part}.json") as draft:
            draft.write_text(json.dumps({"finished": finished, "rows": [row._asdict() for row in rows]}, default=float))

    for row in import_module(f"{__package__}.{part}").comparisons():
        figures = f"{duration(row.our_seconds)} against {duration(row.their_seconds)} for {row.peer}"
        print(f"{times(row.ratio):>8}  {row.job}, {row.case}: {figures}. {row.note}".rstrip(), flush=True)
        rows.append(row)
        save(finished=False)
    save(finished=True)


def load(folder: Path) -> tuple[list[Comparison], list[str]]:
    """All the rows in the folder, and the parts that stopped early."""
    paths = (folder / f"{part}.json" for part in names())
    saved = {path.stem: json.loads(path.read_text()) for path in paths if path.exists()}
    rows = [Comparison(**row) for part in saved.values() for row in part["rows"]]
    return rows, [name for name, part in saved.items() if not part["finished"]]


if __name__ == "__main__":
    measure(sys.argv[1], Path(sys.argv[2]))
