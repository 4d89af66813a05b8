"""The loss that ``fit`` and ``evaluate`` report, as a mean over the targets."""

from typing import Any

import keras


class _MeanOverTargets(keras.metrics.Mean):
    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        """Keras weights a batch's loss by the rows of its first input, and those include the neighbours."""
        super().update_state(values, self.__dict__.pop("targets", sample_weight))


class LossOverTargets:
    """Put it before ``keras.Model`` among a model's bases, and batches count by their labels in the reported loss."""

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Any:
        # Keras has no public way to choose this metric, and does not restore a model that overrides `compile`.
        tracker = next((metric for metric in self.metrics if metric.name == "loss"), None)  # type: ignore[attr-defined]
        if type(tracker) in (keras.metrics.Mean, _MeanOverTargets):
            tracker.__class__ = _MeanOverTargets
            vars(tracker)["targets"] = keras.ops.shape(keras.tree.flatten(y_pred)[0])[0]  # the step updates it next
        return super().compute_loss(x, y, y_pred, sample_weight, training)  # type: ignore[misc]
