"""`NodeClassifier`: from a graph, features and some labels to every node's class."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from backends.common.metrics import Outcome
from backends.common.tasks import Floats, Nodes, OneLabel, SeveralLabels, Task
from pprgat.columns import labels as labelling
from pprgat.estimators.base.estimator import NodeEstimator
from pprgat.estimators.base.predicting import MANY_NODES
from pprgat.estimators.explanations import explaining
from pprgat.estimators.fitting import Result
from pprgat.estimators.inputs import supervision
from pprgat.estimators.inputs.given import FeatureInput, Given, GraphInput, Ids, spread_out
from pprgat.estimators.inputs.index import Wanted
from pprgat.estimators.outputs import export
from pprgat.estimators.outputs.decisions import ClassWeight, check_class_weight, lifts_for
from pprgat.estimators.saving import saved
from pprgat.reading import GraphData
from pprgat.training.structure import Store


@dataclass(eq=False, repr=False, kw_only=True)
class NodeClassifier(NodeEstimator):
    """Classify a graph's nodes, in scikit-learn's manner.

    :class:`pprgat.NodeEstimator` describes the inputs, and the other parameters and attributes.

    Parameters
    ----------
    class_weight
        How rare classes are favoured when a label is chosen; the probabilities stay as they are. "auto" lifts classes
        that are over three times rarer than the largest, "balanced" evens all out, and None does neither. A dict gives
        the factor of some classes.

    Attributes
    ----------
    classes_
        The classes, as they were given. Those of `read_graph` are text.
    multi_label_
        Whether a node may have several.

    Examples
    --------
    >>> import networkx as nx
    >>> graph = nx.karate_club_graph()
    >>> model = NodeClassifier(epochs=50).fit(graph, None, {0: "coach", 1: "coach", 32: "officer", 33: "officer"})
    >>> model.predict(graph, nodes=[3, 29]).tolist()
    ['coach', 'officer']
    >>> model.predict_table(graph).columns
    ['id', 'label', 'confidence', 'p_officer']
    """

    class_weight: ClassWeight = "auto"

    _estimator_type: ClassVar[str] = "classifier"
    _format: ClassVar[saved.Format] = "pprgat.NodeClassifier"

    def predict_proba(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        *,
        nodes: Wanted | None = None,
        ids: Ids = None,
        ppr: Store = None,
    ) -> np.ndarray:
        """(nodes, classes), in the order of `classes_`."""
        return self._probabilities(self._outputs(*self._prepare(graph, features, nodes, ids, ppr)[1:]))

    def predict(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        *,
        nodes: Wanted | None = None,
        ids: Ids = None,
        ppr: Store = None,
    ) -> np.ndarray:
        """Each node's class or, with several labels, its row of 0 and 1."""
        chosen = self._choose(self.predict_proba(graph, features, nodes=nodes, ids=ids, ppr=ppr))[0]
        return chosen.astype(int) if self.multi_label_ else self.classes_[chosen]

    def predict_table(
        self,
        graph: GraphInput,
        features: FeatureInput = None,
        *,
        nodes: Wanted | None = None,
        probabilities: bool = False,
        ids: Ids = None,
        ppr: Store = None,
    ) -> pl.DataFrame:
        """The predictions with their ids.

        Parameters
        ----------
        probabilities
            Add a column ``p_CLASS`` for each class. Of two classes, the rarer one always has it, to rank nodes by.

        Returns
        -------
        A polars frame of ``id``, ``label`` and ``confidence``. Several labels are joined by ``|``.
        """
        data, scene, wanted = self._prepare(graph, features, nodes, ids, ppr)
        chances = self._probabilities(self._outputs(scene, wanted))
        chosen, confidence = self._choose(chances)
        if self.multi_label_:
            names = self.classes_.astype(str)
            labels = pl.Series(["|".join(names[row]) for row in chosen], dtype=pl.String)
        else:
            labels = pl.Series(self._names).gather(chosen)
        shown = range(len(self.classes_)) if probabilities else self._rarer
        table = {"id": self._ids_of(data, wanted), "label": labels, "confidence": confidence}
        return pl.DataFrame(table | {f"p_{self.classes_[at]}": chances[:, at] for at in shown})

    def _choose(self, probabilities: Floats) -> tuple[np.ndarray, Floats]:
        """Indices of classes or, with several labels, marks; and the confidence."""
        chosen, confidence = [], []
        for chunk in np.array_split(probabilities, len(probabilities) // MANY_NODES + 1):
            marks = self._kind.decide(chunk, self._lifts)
            chosen.append(marks if self.multi_label_ else marks.argmax(axis=1))
            confidence.append(np.where(marks, chunk, 1 - chunk).min(axis=1) if self.multi_label_ else chunk[marks])
        return np.concatenate(chosen), np.concatenate(confidence)

    def _probabilities(self, logits: Floats) -> Floats:
        """In place, since one copy may take gigabytes."""
        for chunk in np.array_split(logits, len(logits) // MANY_NODES + 1):
            chunk[:] = self._kind.probabilities(chunk)
        return logits

    @property
    def _kind(self) -> type[Task]:
        return SeveralLabels if self.multi_label_ else OneLabel

    @property
    def _names(self) -> list[Any]:
        return self.classes_.tolist()

    @property
    def _usual_metric(self) -> str:
        return "micro_f1" if self.multi_label_ else "accuracy"

    def _labelled(self, given: Given, labels: Any, known: Collection[Any] = ()) -> GraphData:
        if labels is None:
            if given.data.task == "regression":
                raise ValueError(
                    "the labels were read as numbers: use NodeRegressor, or Options(task='classification')"
                )
            return given.data
        nodes, rows = given.placed("labels", labels)
        codes, classes = labelling.encode(rows, self._markers)
        if self.unlabelled is None:
            labelling.check_placeholders([name for name in classes.tolist() if name not in known])
        codes = spread_out(codes, nodes, len(given.data.ids), -1)
        return replace(given.data, labels=codes, classes=classes.tolist(), task="classification", targets=None)

    def _task(self, data: GraphData, validation: Nodes | None) -> Task:
        codes, classes = supervision.labels_of(data), np.array(data.classes)
        if codes.ndim == 1:  # a class that only test nodes have is none of the model's
            present = np.bincount(codes[codes >= 0], minlength=len(classes)) > 0
            codes, classes = np.r_[present.cumsum() - 1, -1][codes], classes[present]
        labelling.check_learnable(codes, classes)
        check_class_weight(self.class_weight, data.classes or ())
        self.classes_, self.multi_label_ = classes, codes.ndim > 1
        return Task.of(codes, len(classes), self.metric)

    def _calibrate(self, task: Task, result: Result) -> None:
        class_weight = None if self.class_weight == "auto" and self.metric == "accuracy" else self.class_weight
        self._lifts = lifts_for(class_weight, task, self.classes_, task.probabilities(result.selection.logits))
        self._rarer = np.arange(0)
        if task.outputs == 2 and not self.multi_label_:
            self._rarer = np.array([int(task.targets[task.labelled].mean() <= 0.5)])

    def _outcome(self, logits: Floats, data: GraphData, nodes: Nodes) -> Outcome:
        actual = supervision.task_of(data).actual(nodes)
        if (supervision.labels_of(data).ndim > 1) != self.multi_label_:
            raise ValueError(
                f"the model gives {'several labels' if self.multi_label_ else 'one label'}, and so must labels"
            )
        ours, theirs = (list(map(str, names or ())) for names in (self._names, data.classes))
        if self.multi_label_ and list(map(str, range(len(ours)))) in (ours, theirs) and len(ours) == len(theirs):
            ours = theirs  # columns without names
        # A class that the model has never seen counts as missed.
        columns = {name: at for at, name in enumerate(dict.fromkeys(theirs + ours))}
        chances, own = self._kind.probabilities(logits.astype(np.float64)), [columns[name] for name in ours]
        outcome = Outcome(*(np.zeros((len(nodes), len(columns)), kind) for kind in (float, bool, bool)))
        outcome.probabilities[:, own], outcome.predicted[:, own] = chances, self._kind.decide(chances, self._lifts)
        outcome.actual[:, : len(theirs)] = actual
        return outcome

    def _wording(self, target: str | None) -> explaining.Classes:
        if target is not None:
            raise ValueError("a target is chosen among numbers, and this model predicts classes")
        return explaining.Classes(self._names, self.multi_label_, self._lifts)

    def _last_layer(self) -> Any:
        return export.to_probabilities(self.multi_label_)

    def _state(self) -> dict[str, np.ndarray]:
        return {"lifts": self._lifts, "rarer": self._rarer}

    def _restore(self, manifest: saved.Manifest, arrays: Mapping[str, np.ndarray]) -> None:
        self.classes_, self.multi_label_ = np.array(manifest.classes), manifest.multi_label
        is_binary = len(self.classes_) == 2 and not self.multi_label_
        # Format 1 has neither.
        self._lifts = arrays.get("lifts", np.ones(len(self.classes_)))
        self._rarer = arrays.get("rarer", np.ones(int(is_binary), int))
        if isinstance(self.class_weight, Mapping):  # JSON's keys are text
            names = {str(name).lower() if isinstance(name, bool) else str(name): name for name in self._names}
            self.class_weight = {names.get(name, name): weight for name, weight in self.class_weight.items()}
