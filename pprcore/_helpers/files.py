"""Writing files so that a failure leaves the old one whole."""

import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write, with the same suffixes, that replaces `path` if no exception is raised."""
    path = Path(path).resolve()
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} exists and is not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield draft
        sync(draft)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def drafts_of(path: Path, candidates: Iterable[Path]) -> set[Path]:
    """Those that `atomic_path(path)` left behind when its process was killed."""
    pattern = re.compile(rf"\.[0-9a-f]{{8}}\.{re.escape(path.name)}")
    return {candidate for candidate in candidates if pattern.fullmatch(candidate.name)}


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
