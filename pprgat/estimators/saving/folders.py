"""Replacing the model in a folder, with the files that go with it and without harm to any other."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from pprcore._helpers.files import sync

LOCK, DRAFTS = ".pprgat.lock", ".pprgat-drafts"

#: Writes the file at the path that it is given.
Writer = Callable[[Path], object]


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Lock `folder`, and yield an empty one within it. A killed process loses the lock, and the next one tidies up."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / LOCK):
        shutil.rmtree(drafts := folder / DRAFTS, ignore_errors=True)
        drafts.mkdir()
        try:
            yield drafts
        finally:
            shutil.rmtree(drafts, ignore_errors=True)


def move_all(moves: list[tuple[Path, Path]], decisive: Path) -> None:
    """Rename files in turn. A failure undoes it all, unless the file `decisive` has been moved."""
    done: list[tuple[Path, Path]] = []
    try:
        for source, target in moves:
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done) if decisive.exists() else ():
            target.replace(source)
        raise
    sync(moves[-1][1].parent)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
