"""A recipe as a Keras model and its batches, trained by the same rules as with torch."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp

from backends.common.penalties import lasso_after, penalty
from backends.common.schedule import Check, annealing, average_decay, record, stalled
from backends.common.tasks import Floats, Nodes
from backends.tf import GraphDataset, functional
from backends.tf.models import GAT, PPRGAT
from pprcore._helpers import checks
from pprgat.training.batching import StepCosts
from pprgat.training.problem import Problem, Report, Trained
from pprgat.training.recipe import Recipe

import keras  # isort: skip  # after backends.tf, whose error names the missing extra

LOSSES = {
    "cross_entropy": keras.losses.SparseCategoricalCrossentropy,
    "binary_cross_entropy": keras.losses.BinaryCrossentropy,
}


def build_model(recipe: Recipe, features: int, classes: int, kernel: str = "auto") -> PPRGAT:
    network = GAT if recipe.architecture == "gat" else PPRGAT
    options = recipe.network()
    options.update(kernel=kernel, weight_decay=recipe.weight_decay)
    model = network(recipe.channels, classes, **options)
    model.build((None, features))
    return model


class Annealed(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, peak: float, steps: int) -> None:
        self.peak, self.steps = peak, steps

    def __call__(self, step: Any) -> Any:
        share = (keras.ops.cast(step, "float32") + 0.5) / self.steps
        return self.peak * annealing(share, keras.ops.minimum)


class Trainer:
    """Each batch holds only the nodes that its targets' outputs depend on."""

    def __init__(self, problem: Problem, recipe: Recipe, device: str = "auto", distributed: bool = False) -> None:
        _refuse_uncovered(recipe, device, distributed)
        self.problem, self.recipe, self.features = problem, recipe, problem.scene.features
        route, count = problem.scene.structure.route(recipe), self.features.shape[0]
        matrix = route[0][0] if route else sp.csr_array((count, count))
        self.neighbors = matrix.astype(np.float32) if sp.issparse(matrix) else matrix  # GAT's are Boolean
        targets = sum(max(map(len, problem.by_graph(nodes))) for nodes in (problem.train, problem.validation))
        costs = StepCosts(recipe, self.features, route, count, recipe.kernel != "portable")
        self.batch_size = costs.batch_size(targets, checks.memory_bytes())
        self.validation = self.batches(problem.validation)
        self.loss = LOSSES[problem.task.loss](from_logits=True)
        # Predictions go through this one model, which is traced once and may ask for the fused kernel.
        probe = keras.ops.zeros(1)
        self.predictor = self._model("native" if functional.takes_native("auto", True, probe, probe) else "auto")

    def batches(self, nodes: np.ndarray, seed: int | None = None) -> Any:
        """(inputs, labels) pairs: one per graph or, with a batch size, a data set that a `seed` shuffles."""
        data, layers = (self.features, self.neighbors, self.problem.task.targets), self.recipe.hops
        if self.batch_size is not None:
            options: dict[str, Any] = {"layers": layers, "batch_size": self.batch_size, "seed": seed}
            return GraphDataset(*data, nodes, shuffle=seed is not None, **options)
        batches = [GraphDataset(*data, group, layers=layers)[0] for group in self.problem.by_graph(nodes)]
        return keras.tree.map_structure(keras.ops.convert_to_tensor, batches)

    def fit(self, seed: int, report: Report = lambda check: None) -> Trained:
        recipe, random = self.recipe, np.random.default_rng(seed)
        keras.utils.set_random_seed(seed)
        model = self._model(recipe.kernel)
        train = self.batches(self.problem.train, seed)
        rate = Annealed(recipe.lr, recipe.epochs * len(train)) if recipe.anneal else recipe.lr
        optimizer = keras.optimizers.Adam(rate, epsilon=1e-8)
        step_with = cache(lambda lasso: _training_step(model, optimizer, self._penalized_loss(model, lasso)))
        average, steps = model.get_weights(), 0
        history: list[Check] = []

        for epoch in range(1, recipe.epochs + 1):
            for index in random.permutation(len(train)):
                step_with(lasso_after(steps, recipe.lasso))(train[index])
                steps += 1
                if recipe.averaging:
                    kept = average_decay(recipe.averaging, steps)
                    average = [kept * a + (1 - kept) * w for a, w in zip(average, model.get_weights(), strict=True)]
            if isinstance(train, GraphDataset):
                train.on_epoch_end()
            if epoch % recipe.validate_every and epoch < recipe.epochs:
                continue

            weights = average if recipe.averaging else model.get_weights()
            logits = self._predict(weights, self.validation, self.problem.validation)
            if record(history, self.problem.check(epoch, math.nan, logits)):
                best_weights, best_logits = weights, logits
            if report(history[-1]) or stalled(history, recipe.patience):
                break

        model.set_weights(best_weights)
        return Trained(model, history, best_logits)

    def logits(self, model: PPRGAT, nodes: Nodes) -> Floats:
        return self._predict(model.get_weights(), self.batches(nodes), nodes)

    def _penalized_loss(self, model: PPRGAT, lasso: float) -> Any:
        named = {name: weight for name, weight in model.named_weights().items() if weight is not None}
        strengths = lasso, self.recipe.attention_decay
        return lambda labels, logits: self.loss(labels, logits) + penalty(named, *strengths, keras.ops.sum)

    def _model(self, kernel: str) -> PPRGAT:
        return build_model(self.recipe, self.features.shape[1], self.problem.task.outputs, kernel)

    def _predict(self, weights: list[np.ndarray], batches: Sequence[Any], nodes: Nodes) -> Floats:
        self.predictor.set_weights(weights)
        logits = np.concatenate([self.predictor.predict_on_batch(x) for x, _ in batches])
        if self.batch_size is not None or self.problem.graph_ids is None:
            return logits
        return logits[np.argsort(np.argsort(self.problem.graph_ids[nodes], kind="stable"))]


def _training_step(model: PPRGAT, optimizer: Any, loss: Any) -> Any:
    model.compile(optimizer, loss)
    if not functional.ON_TENSORFLOW:
        return lambda batch: model.train_on_batch(*batch)
    import tensorflow as tf

    # On a small graph, train_on_batch's bookkeeping would take as long as the step.
    optimizer.build(model.trainable_weights)
    return tf.function(model.train_step, reduce_retracing=True, autograph=False)


def _refuse_uncovered(recipe: Recipe, device: str, distributed: bool) -> None:
    if distributed:
        raise ValueError("the Keras backend does not train under torchrun: use --backend torch")
    covered = {"architecture": ("pprgat", "gat", "mlp"), "consistency": (0,), "optimizer": ("adam",), "clip": (0,)}
    for name, value in recipe.model_dump(include=set(covered)).items():
        if value not in covered[name]:
            raise ValueError(
                f"the Keras backend does not cover {name} = {value!r}, only {', '.join(map(repr, covered[name]))}: "
                "use --backend torch"
            )
    if device != "auto":
        raise ValueError(f"Keras chooses its own device, so {device!r} cannot be set: use CUDA_VISIBLE_DEVICES")
