"""From table columns to feature matrices and targets."""

from pprgat.columns.encoder import Encoder
from pprgat.columns.frames import as_columns

__all__ = ["Encoder", "as_columns"]
