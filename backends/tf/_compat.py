"""Every private name of TensorFlow and Keras that this package uses.

Each question is answered with None by a release that lacks the name. The layers then use public ops alone.
"""

import inspect
from importlib import import_module
from operator import attrgetter
from typing import Any

import keras


def _ask(module: str, function: str, *arguments: object) -> bool | None:
    try:
        return bool(attrgetter(function)(import_module(module))(*arguments))
    except (ImportError, AttributeError, TypeError):
        return None


def in_xla() -> bool | None:
    """Whether the graph that is being traced is for XLA."""
    return _ask("tensorflow", "__internal__.get_enclosing_xla_context")


def has_open_tape() -> bool | None:
    return _ask("tensorflow.python.eager.record", "could_possibly_record")


def is_watched(tensor: Any) -> bool | None:
    """Whether a tape may be asked for this tensor's gradient."""
    return _ask("tensorflow.python.eager.record", "should_record_backprop", [tensor])


def is_exporting() -> bool | None:
    """Keras traces its endpoints before TensorFlow knows that it is saving, so also look at who is calling."""
    exporters = keras.export.ExportArchive.__module__.rpartition(".")[0] + "."
    frame = inspect.currentframe()
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(exporters):
        frame = frame.f_back
    return frame is not None or _ask("tensorflow.python.saved_model.save_context", "in_save_context")


def is_keras_step(graph_name: str) -> bool:
    """Whether this graph is a step of ``fit``, ``evaluate`` or ``predict``, which is never saved."""
    return graph_name.startswith("one_step_on_data")


class SavedForAnyGraph:
    """For a model with a ``serving_signature``."""

    @property
    def _default_save_signature(self: Any) -> Any:
        """TensorFlow traces this at every export. Keras's own would make all inputs floats of a fixed size."""
        import tensorflow as tf

        return tf.function(lambda inputs: self(inputs), self.serving_signature(tf.TensorSpec), autograph=False)
