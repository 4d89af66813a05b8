"""Whole encoded matrices, for tests in which any note is a failure."""

import numpy as np
import pytest

from pprgat.columns import Encoder


def encoded(features, encoder=None, note=pytest.fail, **settings):
    source = (encoder or Encoder.fit(features, note=note, **settings)).encode(features, note=note)
    rows = source.take(np.arange(source.shape[0]))
    assert (rows.dtype, rows.shape) == (np.float32, source.shape)
    return rows.toarray() if source.sparse else rows
