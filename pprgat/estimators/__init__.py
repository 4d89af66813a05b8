"""What users fit and predict with, and its saved form."""

from importlib.util import find_spec
from pathlib import Path

_found = getattr(find_spec("backends"), "origin", None)
if _found and not Path(_found).with_name("common").joinpath("tasks.py").exists():
    raise ImportError(f"{_found} hides the package 'backends' that comes with pprgat. Give yours another name")
