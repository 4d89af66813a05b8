"""Saving an estimator, and loading it."""

import os
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from pprgat.estimators.base.learning import Learning
from pprgat.estimators.saving import formats, saved
from pprgat.estimators.saving.folders import Writer
from pprgat.estimators.selection import Trial

#: Parameters that are facts of a run, and are not saved with the model.
OF_THE_RUN = "device", "progress", "distributed", "share_predictions", "allow_unweighted", "note"


class Storing(Learning):
    _format: ClassVar[saved.Format]

    def save(self, folder: str | os.PathLike[str], extra: Mapping[str, Writer] | None = None) -> None:
        """Write JSON and safetensors. An earlier model in the folder stays whole until this one is.

        Parameters
        ----------
        folder
            Your other files in it are kept. An earlier model's ``predictions.csv`` and extra files leave with it;
            those that pprgat did not write as they are get a new name.
        extra
            Files that belong to this model: for each name, a function that writes it to the path that it is given, as
            in ``{"predictions.csv": table.write_csv}``.
        """
        self._check_fitted()
        if self.distributed and self._rank:
            return
        document, arrays = formats.state_of(self._fitted)
        parameters = {name: value for name, value in self.get_params(deep=False).items() if name not in OF_THE_RUN}
        manifest = saved.Manifest(
            format=self._format,
            classes=self._names,
            multi_label=getattr(self, "multi_label_", False),
            features=self.n_features_in_,
            parameters=parameters,
            history=self.history_,
            metadata=self.metadata_,
            origin=self.origin_,
            validation=self.validation_,
            trials=[trial._asdict() for trial in self.trials_],
            fitted=document,
        )
        saved.write(Path(folder), manifest, arrays | self._state(), extra or {}, self.note)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], device: str = "auto") -> Self:
        """The estimator that `save` wrote, in this release or an earlier one."""
        from pprgat import NodeClassifier, NodeEstimator, NodeRegressor

        manifest, arrays = saved.read(Path(folder))
        kind: Any = cls
        if cls is NodeEstimator:
            kind = NodeClassifier if manifest.format == NodeClassifier._format else NodeRegressor
        if kind._format != manifest.format:
            raise ValueError(f"{folder} holds a {manifest.format}: open it with {manifest.format}.load")
        try:
            self = kind(**manifest.parameters, device=device)
            if old := manifest.fitted.get("format 1"):
                fitted = formats.from_format_1(old, arrays)
            else:
                fitted = formats.from_format_2(manifest.fitted, arrays, len(manifest.classes))
            self._restore(manifest, arrays)
            self.trials_ = [Trial(**trial) for trial in manifest.trials]
        except (TypeError, ValueError, KeyError) as error:
            raise ValueError(f"{Path(folder, saved.MANIFEST)} is damaged: {error}") from None
        self.validation_, self.history_ = manifest.validation, manifest.history
        self.n_features_in_, self.metadata_ = manifest.features, manifest.metadata
        self._keep(fitted, manifest.origin)
        self._move()
        return self

    @abstractmethod
    def _state(self) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def _restore(self, manifest: saved.Manifest, arrays: Mapping[str, np.ndarray]) -> None: ...
