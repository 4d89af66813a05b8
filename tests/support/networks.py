"""One small fitted network of each kind, and a blend of them all, whatever the portfolio holds."""

from dataclasses import replace
from functools import cache

import numpy as np
from planted import hide, planted

from backends.common.tasks import Task
from pprcore import Graph
from pprgat.estimators import fitting
from pprgat.estimators.blend import Blend
from pprgat.estimators.ensemble import Ensemble

GRAPH, X, Y = planted(signal=1.0)
SHOWN, HIDDEN = hide(Y)
MIXED = {"architecture": "mixed", "attention_layers": 0, "output_layers": 0}
NETWORKS = {
    "nearby labels": MIXED | {"nearby_labels": 3, "degrees": True},
    "links": MIXED | {"links": True},
    "masked labels": MIXED | {"masked_labels": 0.5, "edge_layers": 2, "attention_layers": 1, "batch_norm": True},
    "pprgat": {"dense_layers": 0, "attention_layers": 2, "v2": True, "k": 6},
    "gat": {"architecture": "gat"},
    "appnp": {"architecture": "appnp", "steps": 2},
    "pprgo": {"architecture": "pprgo"},
    "mlp": {"architecture": "mlp"},
}


def fit(settings, features=X, targets=SHOWN):
    task = Task.of(targets, 3 if targets.ndim == 1 else targets.shape[1])
    return fitting.fit(Graph(GRAPH), features, None, task, fitting.Request(settings={"epochs": 24} | settings)).fitted


@cache
def single(name):
    return fit(NETWORKS[name])


def blend_of_all():
    members = [single(name).ensemble.members[0] for name in NETWORKS]
    blend = Blend(np.array([0.3, 0.2, 0.2, 0.1, 0.05, 0.05, 0.05, 0.05]), np.array([0.1, 0, -0.1]))
    return replace(single("links"), ensemble=Ensemble(members, blend, Blend.even(len(members), 3)))
