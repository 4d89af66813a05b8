"""A release of TensorFlow or Keras that lacks a private name gives the same results."""

from importlib import import_module

import keras
import pytest
import scipy.sparse as sp
import tensorflow as tf
from hidden_names import Without
from numpy.testing import assert_allclose

from backends.tf import PPRGAT, Neighbors, _compat
from backends.tf.functional import from_scipy


def without(module, path=None):
    def hide(monkeypatch):
        def find(name):
            if name != module:
                return import_module(name)
            if path is None:
                raise ModuleNotFoundError(name)
            return Without(import_module(name), path)

        monkeypatch.setattr(_compat, "import_module", find)

    return pytest.param(hide, id=path or module)


@pytest.mark.parametrize(
    "hide",
    [
        without("tensorflow", "__internal__.get_enclosing_xla_context"),
        without("tensorflow.python.eager.record", "could_possibly_record"),
        without("tensorflow.python.eager.record", "should_record_backprop"),
        without("tensorflow.python.saved_model.save_context"),
        pytest.param(lambda patch: patch.setattr(keras.export.ExportArchive, "__module__", "moved.on"), id="exporter"),
        pytest.param(lambda patch: patch.delattr(_compat.SavedForAnyGraph, "_default_save_signature"), id="signature"),
    ],
)
def test_a_model_trains_and_is_served_without(monkeypatch, tmp_path, x, ppr, hide):
    model = PPRGAT(2, 3, attention_layers=1, input_dropout=0, attention_dropout=0)
    neighbors, sparse_x = Neighbors.from_csr(ppr), from_scipy(sp.csr_array(x))
    model((x[:7], Neighbors.from_csr(ppr[:7, :7])))

    def gradient(features):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model((features, neighbors), training=True) ** 2)
        return tape.gradient(loss, model.trainable_weights[0])

    logits, expected = model((x, neighbors)), gradient(x)
    hide(monkeypatch)
    for step in (gradient, *(tf.function(gradient, autograph=False, jit_compile=xla) for xla in (False, True))):
        assert_allclose(step(sparse_x), expected, rtol=1e-3, atol=1e-4)
    model.export(tmp_path, verbose=False)
    assert b"PyFunc" not in (tmp_path / "saved_model.pb").read_bytes()
    served = tf.saved_model.load(tmp_path)
    (by_signature,) = served.signatures["serving_default"](x=x, **neighbors).values()
    for found in (served.serve((x, neighbors)), by_signature):
        assert_allclose(found, logits, atol=1e-5)
