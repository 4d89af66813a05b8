"""The estimators' parameters, with scikit-learn's conventions for them. scikit-learn itself is not needed."""

import sys
import warnings
from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import Any, ClassVar, Self

from pprcore._helpers import checks
from pprgat.reading.sources import Note
from pprgat.training.recipe import Recipe


@dataclass(eq=False, repr=False)
class Parameters:
    """`NodeEstimator` describes the fields."""

    alpha: float | None = None
    eps: float | str = "auto"
    k: int | None = None
    epochs: int | None = None
    lr: float | None = None
    _: KW_ONLY
    settings: dict[str, Any] | None = None
    effort: str = "standard"
    metric: str | None = None
    validation_fraction: float = 0.15
    unlabelled: Collection[str | float] | None = None
    fill_missing: bool = False
    allow_unweighted: bool = False
    batch_size: int | None = None
    random_state: int = 0
    device: str = "auto"
    distributed: bool = False
    share_predictions: bool = False
    progress: bool = False
    note: Note = warnings.warn

    _estimator_type: ClassVar[str]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments. With `deep`, also each of `settings`, as in ``settings__hidden``."""
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return own | {f"settings__{name}": value for name, value in ((deep and own["settings"]) or {}).items()}

    def set_params(self, **parameters: Any) -> Self:
        """Change the constructor's arguments, or single settings, as in ``settings__hidden=128``."""
        changes, nested = {}, {}
        for name, value in parameters.items():
            if name.startswith("settings__"):
                nested[checks.choice("a setting", name.removeprefix("settings__"), Recipe.model_fields)] = value
            else:
                changes[checks.choice("a parameter", name, self.get_params(deep=False))] = value
        if nested:
            changes["settings"] = {**((self.get_params() | changes)["settings"] or {}), **nested}
        vars(self).update(changes)
        return self

    def __repr__(self) -> str:
        own = self.get_params(deep=False)
        changed = (f"{field.name}={own[field.name]!r}" for field in fields(self) if own[field.name] != field.default)
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags  # only it calls this

        classifies = self._estimator_type == "classifier"
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=True, multi_output=not classifies),
            classifier_tags=ClassifierTags(multi_label=True) if classifies else None,
            regressor_tags=None if classifies else RegressorTags(),
            input_tags=InputTags(sparse=True, categorical=True, string=True, allow_nan=self.fill_missing),
        )

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)  # also a ValueError
            raise error(f"this {type(self).__name__} is not fitted: call fit, or {type(self).__name__}.load")

    @property
    def _markers(self) -> Collection[Any] | None:
        """`unlabelled`, which may be given as one value."""
        return [self.unlabelled] if isinstance(self.unlabelled, str | Real) else self.unlabelled
