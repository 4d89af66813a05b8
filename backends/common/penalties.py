"""Terms that training adds to its loss. They use only what both frameworks' tensors have in common."""

from collections.abc import Callable, Mapping
from typing import Any

ATTENTION_WEIGHTS = ("att", "ppr_weight", "beta_offset")
#: Steps without the lasso. At once, it can switch every feature off for good; much later, its dip stops training early.
LASSO_DELAY = 10


def lasso_after(steps: int, lasso: float) -> float:
    return lasso if steps >= LASSO_DELAY else 0.0


def penalty(weights: Mapping[str, Any], lasso: float, attention_decay: float, total: Callable[..., Any]) -> Any:
    """The sum of both penalties over weights named as in `weights`; `total` is the framework's ``sum``.

    The lasso is the summed length of each input feature's first-layer weights, so it switches whole
    features off. The attention decay pulls the attention back to the prior's weighting.
    """
    terms = []
    if lasso:
        first = [w for name, w in weights.items() if _reads_features(name)]
        squares = sum(total(weight * weight, 1) for weight in first)
        terms.append(lasso * total((squares + 1e-12) ** 0.5))  # the root has no gradient at 0
    if attention_decay:
        scoring = [weight for name, weight in weights.items() if name.rpartition(".")[2] in ATTENTION_WEIGHTS]
        terms.append(attention_decay / 2 * sum(total(weight * weight) for weight in scoring))
    return sum(terms)


def _reads_features(name: str) -> bool:
    return name.partition("stages.0.")[2] in (
        "layer.weight",
        "layer.lin_src.weight",
        "layer.lin_dst.weight",
        "skip.weight",
    )
