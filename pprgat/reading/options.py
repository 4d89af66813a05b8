"""What a user can say about the files."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option of the same name; docs/own-data.md explains them."""

    directed: bool = False
    header: bool | None = None
    weight_column: str | None = None
    id_column: str | None = None
    first_id: int | None = None
    ignore_column: tuple[str, ...] = ()
    fill_missing: bool = False
    label_column: tuple[str, ...] = ()
    multi_label: bool = False
    unlabelled: tuple[str, ...] = ()
