"""PPRGAT: graph attention guided by personalized PageRank."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pprgat.estimators.base.estimator import NodeEstimator
    from pprgat.estimators.classifier import NodeClassifier
    from pprgat.estimators.regressor import NodeRegressor
    from pprgat.reading import read_graph

__all__ = ["NodeClassifier", "NodeEstimator", "NodeRegressor", "read_graph"]
_MODULES = {
    "NodeClassifier": "pprgat.estimators.classifier",
    "read_graph": "pprgat.reading",
    "NodeEstimator": "pprgat.estimators.base.estimator",
    "NodeRegressor": "pprgat.estimators.regressor",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that ``pprgat --help`` loads no framework."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
