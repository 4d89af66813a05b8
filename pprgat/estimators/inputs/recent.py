"""What is kept of the last graph, so that a call for a few nodes costs only what they reach."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pprcore._helpers.rows import RowSource, take_rows
from pprcore.batches import NamedInputs
from pprgat.columns import Encoder
from pprgat.columns.encoder import CHECKED_ROWS
from pprgat.columns.raw import spread
from pprgat.estimators.fitted import Fitted
from pprgat.estimators.inputs.given import Given
from pprgat.estimators.inputs.values import check_values
from pprgat.reading.sources import Note
from pprgat.training.problem import Scene
from pprgat.training.recipe import Recipe
from pprgat.training.structure import Store


class _Lookup(RowSource):
    """Features that are checked and encoded as rows are taken, so that a change in place is always seen."""

    def __init__(self, encoder: Encoder, features: Any, sparse: bool, fill_missing: bool) -> None:
        self.encoder, self.features, self.sparse, self.fill_missing = encoder, features, sparse, fill_missing
        self.shape = features.shape[0], encoder.width

    def take(self, nodes: NDArray[np.integer]) -> Any:
        rows = _rows(self.features, nodes)
        check_values(rows, self.fill_missing, nodes)
        return self.encoder.encode_all(rows, self.sparse)


@dataclass(frozen=True, eq=False)
class _KeptScene(Scene):
    """Makes the inputs that come from the graph only once."""

    made: dict[tuple[int, int], Any] = field(default_factory=dict)

    def inputs(self, recipe: Recipe, fold: int = -1) -> Any:
        if (key := (id(recipe), fold)) not in self.made:
            self.made[key] = super().inputs(recipe, fold)
        if self.features is None:
            return self.made[key]
        is_named = isinstance(self.made[key], NamedInputs)
        if is_named and "features" not in self.made[key].parts:
            return self.made[key]
        return NamedInputs({**self.made[key].parts, "features": self.features}) if is_named else self.features


@dataclass(frozen=True, eq=False)
class Recent:
    given: Given
    store: Store
    scene: _KeptScene

    def has(self, graph: Any, features: Any, ids: Any) -> bool:
        """Whether these are the very objects that were checked, and not ones that were copied."""
        data = self.given.data
        if graph is data:
            return features is None and ids is None
        same_ids = self.given.index.positional if ids is None else ids is data.ids
        return graph is data.graph and features is data.features and same_ids

    @classmethod
    def of(cls, fitted: Fitted, given: Given, store: Store, note: Note, fill_missing: bool, last: Self | None) -> Self:
        data, encoder = given.data, fitted.encoder
        is_kept = last and last.given.data.graph is data.graph and last.given.index is given.index
        if last and is_kept and last.store == store and (data.features is None) == (encoder is None):
            scene = last.scene
            if encoder and data.features is not None and data.features is not last.given.data.features:
                sample = _rows(data.features, spread(len(data.ids), CHECKED_ROWS))
                scene = replace(scene, features=encoder.encode(sample, note))
        else:
            scene = _KeptScene(**vars(fitted.scene(data.graph, data.features, given.index.as_text, store, note, False)))
        features = encoder and _Lookup(encoder, data.features, scene.features.sparse, fill_missing)
        return cls(given, store, replace(scene, features=features))


def _rows(features: Any, nodes: NDArray[np.integer]) -> Any:
    return features[nodes] if isinstance(features, pl.DataFrame) else take_rows(features, nodes)
