"""What a user can say about the files."""

from dataclasses import dataclass
from typing import Literal, get_args

from pprcore._helpers import checks

#: A column's name, or its number counting from 1.
Column = str | int
TaskName = Literal["classification", "regression"]


@dataclass(frozen=True)
class Options:
    """How to read the files. Each field is the command-line option of the same name: see docs/files.md.

    None leaves a choice to the file. A repeatable option takes one value or several.

    Examples
    --------
    >>> Options(source_column=2, label_column="team").label_column
    ('team',)
    """

    directed: bool | None = None
    header: bool | None = None
    weight_column: Column | None = None
    id_column: Column | None = None
    first_id: int | None = None
    ignore_column: tuple[Column, ...] = ()
    fill_missing: bool = False
    label_column: tuple[Column, ...] = ()
    multi_label: bool = False
    unlabelled: tuple[str, ...] = ()
    source_column: Column | None = None
    target_column: Column | None = None
    bipartite: bool | None = None
    encoding: str | None = None
    text_column: tuple[Column, ...] = ()
    keep_column: tuple[Column, ...] = ()
    split_index: int = 0
    task: TaskName | None = None

    def __post_init__(self) -> None:
        if self.task is not None:
            checks.choice("--task", self.task, ["classification"] if self.multi_label else get_args(TaskName))
        for name in ("ignore_column", "label_column", "unlabelled", "text_column", "keep_column"):
            values = getattr(self, name)
            object.__setattr__(self, name, tuple(map(str, [values] if isinstance(values, str | int) else values)))

    @property
    def unweighted(self) -> bool:
        """Whether the user has said that the edges have no weights."""
        return self.weight_column in ("none", "None", "NONE")
