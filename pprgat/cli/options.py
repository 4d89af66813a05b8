"""Options that several commands take."""

import inspect
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

FILES, READING = "Your own files (docs/own-data.md)", "Reading the files (docs/files.md)"
Command = Callable[..., None]


def file_option(help: str) -> Any:
    return Option(exists=True, dir_okay=False, help=help, rich_help_panel=FILES)


def _reading(kind: Any, help: str, *names: str, **limits: Any) -> Any:
    return Annotated[kind | None, Option(*names, help=help, rich_help_panel=READING, show_default=False, **limits)]


Edges = Annotated[Path | None, file_option("An edge list, an adjacency matrix or a graph file.")]
Features = Annotated[Path | None, file_option("A table by id, a matrix, or JSON lists of feature ids.")]
Store = Annotated[
    Path | None,
    Option(exists=True, file_okay=False, help="A store that pprgat ppr made of these edges.", rich_help_panel=FILES),
]
Device = Annotated[str, Option(help="'cpu', 'cuda' or 'cuda:N'; 'auto' is the GPU where there is one.")]

#: The fields of `pprgat.reading.Options`, by what a command must read to need them.
EDGE_OPTIONS = {
    "directed": _reading(bool, "Follow edges from source to target only.", "--directed/--undirected"),
    "header": _reading(bool, "Whether the edge list starts with names. By default, detected."),
    "source_column": _reading(str, "The column of the edges' sources. Any column goes by name, or by number from 1."),
    "target_column": _reading(str, "The column of the edges' targets."),
    "weight_column": _reading(str, "The column of the edges' weights, or 'none'."),
    "bipartite": _reading(bool, "Sources and targets are two kinds of node, such as users and films."),
    "first_id": _reading(int, "The id of a matrix's first row.", min=0, max=1),
    "encoding": _reading(str, "That of text files which are not in UTF-8, such as cp1252 or utf-16."),
}
NODE_OPTIONS = {
    "id_column": _reading(str, "The column of the ids in the other tables, or 'none' if row i is node i."),
    "fill_missing": _reading(bool, "Go on where a node has no row of features.", "--fill-missing"),
}
TRAINING_OPTIONS = {
    "task": _reading(str, "'classification' or 'regression'. By default, fractional labels mean regression."),
    "label_column": _reading(list[str], "The column of the labels; repeat it for several targets or 0/1 columns."),
    "multi_label": _reading(bool, "A node may have several labels.", "--multi-label"),
    "unlabelled": _reading(list[str], "A value that means no label; repeatable."),
    "ignore_column": _reading(list[str], "A column that is no feature; repeatable."),
    "keep_column": _reading(list[str], "A feature, though it looks like an id or a copy of the labels; repeatable."),
    "text_column": _reading(list[str], "A column of categories that look like numbers; repeatable."),
    "split_index": _reading(int, "Which of an .npz file's splits; by default, 0.", min=0),
}


def reads(*groups: dict[str, Any]) -> Callable[[Command], Command]:
    """Add these options to a command. Its keyword argument `reading` gets those that the user passed."""
    options = {name: option for group in groups for name, option in group.items()}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            reading = given(**{name: arguments.pop(name) for name in options})
            command(**arguments, reading=reading)

        own = [value for name, value in inspect.signature(command).parameters.items() if name != "reading"]
        keyword = inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter(name, keyword, default=None, annotation=option) for name, option in options.items()]
        with_options.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
        return with_options

    return decorate


def given(**options: Any) -> dict[str, Any]:
    """The options that the user passed."""
    return {
        name: tuple(value) if isinstance(value, list) else value for name, value in options.items() if value is not None
    }


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def leads() -> bool:
    """Of torchrun's processes, only the first prints and writes."""
    return not under_torchrun() or os.environ.get("RANK", "0") == "0"


def tell(message: str) -> None:
    if leads():
        echo(message, err=True)


def note(message: str) -> None:
    tell(f"Note: {message}")
