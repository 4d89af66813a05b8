"""One input of `read_graph`, and how to tell the user about it."""

import bz2
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import scipy.sparse as sp

from pprcore._helpers import checks
from pprgat.reading.options import Options

#: Takes what the user should know about how a file was read.
type Note = Callable[[str], object]

OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MOST_PROBLEMS = 20


def listed(values: Collection[Any], most: int = 8) -> str:
    shown = ", ".join(map(repr, islice(values, most)))
    return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")


def all_of(steps: Iterable[Callable[[], Any]]) -> list[Any]:
    """Run every step even if some fail, so that one error lists all the problems."""
    results, problems = [], list[str]()
    for step in steps:
        try:
            results.append(step())
        except ValueError as error:
            problems += [line for line in str(error).split("\n") if line not in problems[:MOST_PROBLEMS]]
    if problems:
        raise ValueError("\n".join(problems[:MOST_PROBLEMS] + ["and more problems"] * (len(problems) > MOST_PROBLEMS)))
    return results


@dataclass(frozen=True, eq=False)
class Source:
    #: A `Path`, or the user's object.
    value: Any
    name: str
    options: Options
    listener: Note

    @classmethod
    def of(cls, value: Any, role: str, options: Options, listener: Note) -> Self:
        is_path = isinstance(value, str | os.PathLike)
        return cls(Path(value) if is_path else value, str(value) if is_path else role, options, listener)

    def __str__(self) -> str:
        return self.name

    @property
    def format(self) -> str | None:
        """A file's suffix, in lower case and without that of the compression. None for an object."""
        if not isinstance(path := self.value, Path):
            return None
        return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()

    @property
    def is_array(self) -> bool:
        return self.format in (".mtx", ".npy", ".npz") or isinstance(self.value, np.ndarray) or sp.issparse(self.value)

    def note(self, message: str) -> None:
        self.listener(f"{self}: {message}")

    def fail(self, problem: str, line: int | None = None) -> NoReturn:
        raise ValueError(f"{self}{'' if line is None else f', line {line}'}: {problem}") from None

    @contextmanager
    def parsing(self, *errors: type[BaseException], what: str = "") -> Iterator[None]:
        """Name the file in what a library raises about it."""
        try:
            yield
        except errors as error:
            raise ValueError(f"{self}{what} cannot be read: {error}") from error

    def read_bytes(self, most: int = -1) -> bytes:
        checks.fits_memory(4 * self.value.stat().st_size, f"Reading {self}")
        opener = OPENERS.get(self.value.suffix.lower(), open)
        with opener(self.value, "rb") as file, self.parsing(EOFError, OSError, lzma.LZMAError, zlib.error):
            return file.read(most)

    def read_text(self) -> str:
        """With Unix line ends. One option serves all the files of a run, so it leaves alone those in UTF-8."""
        data, advice = self.read_bytes(), "Pass --encoding, such as cp1252 for CSV from Windows, or utf-16"
        is_utf8 = not self.options.encoding or (b"\0" not in data and data.decode(errors="ignore").encode() == data)
        encoding = "UTF-8" if is_utf8 else str(self.options.encoding)
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except (UnicodeDecodeError, LookupError) as error:
            self.fail(f"not {encoding} text. {advice}", data.count(b"\n", 0, getattr(error, "start", 0)) + 1)
        if "\0" in text:
            self.fail(f"a NUL character, so not {encoding} text. {advice}", text.count("\n", 0, text.index("\0")) + 1)
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
