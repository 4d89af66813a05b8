"""`NodeEstimator`, and the description of what both estimators take and hold."""

from pprgat.estimators.base.scoring import Scoring
from pprgat.estimators.base.storing import Storing


class NodeEstimator(Scoring, Storing):
    """The base of `NodeClassifier` and `NodeRegressor`. Its `load` opens either.

    Every method takes the result of `read_graph`, or these:

    graph
        Anything that :class:`pprcore.Graph` takes. ``A[i, j]`` is an edge i → j, so an undirected graph lists both
        directions. To predict, it may be another graph than that of training.
    features
        A dense or sparse (nodes, features) matrix, a pandas or polars frame, or None.
    ids
        The nodes' names, in the order of the rows. By default, a NetworkX graph's nodes, or else positions. What has
        ids of its own (a dict, a pandas index, a column called ``id``) is joined by them.
    ppr
        The folder of ``approx_ppr_topk(graph, out=folder)``. Without it, the rows that are needed are computed.
    nodes
        Only these nodes, in this order: ids, a mask or, if no id is a number, positions. Further calls on the same
        ``Graph`` or ``GraphData`` object cost only what their nodes reach. By default, all nodes in the graph's order.

    Parameters
    ----------
    alpha, eps, k
        See :func:`pprcore.approx_ppr_topk`.
    epochs, lr
        The most epochs, and the learning rate. Training stops early on the validation nodes.
    settings
        Any other field of :class:`pprgat.training.recipe.Recipe`, such as ``{"hidden": 128}``. Naming `alpha`, `k`,
        `epochs`, `lr` or a setting of the network trains just that one network, whatever the `effort`.
    effort
        "fast" trains one network, "standard" tries several and blends the best, and "best" searches longer.
    metric
        What validation optimises, such as "macro_f1" or "mae". By default ROC AUC for two classes, accuracy for more,
        micro-F1 for several labels, and R² for numbers.
    validation_fraction
        The share of the labels that is held out, unless `fit` is given validation nodes.
    unlabelled
        The values that mean no label, beside None, NaN, "" and what is masked. By default a class of -1 does, and a
        value such as "unknown" or -100 is an error until it is listed here. ``[]`` takes every value as it is.
    fill_missing
        Take NaN in a matrix of features as a missing value. Otherwise it is an error. A frame may always have blanks.
    allow_unweighted
        Predict on a graph without weights, although the training graph had them. Otherwise that is an error.
    batch_size
        Labelled nodes per step and process. By default all, unless such a step would not fit in memory.
    random_state
        The same seed gives the same model.
    device
        "auto" is the GPU where there is one.
    distributed
        Under torchrun, train with all its processes. Each must call `fit` with the same data; only the first saves.
    share_predictions
        Under torchrun, split a prediction of all nodes among its processes. Each must then make the same call with the
        same data, and each gets the whole result.
    progress
        Show a progress bar and, after `fit`, what was tried and kept.
    note
        Is told of what a user should know, such as a column that is left out.

    Attributes
    ----------
    validation_
        The model's ``score`` by its ``metric``, and what it was ``scored_on``. None for a model of format 1.
    trials_
        What was tried: each one's ``name``, ``outcome``, ``weight`` in the blend, ``score`` and ``networks``.
    model_, recipe_, history_
        The torch module that weighs most in the blend, its settings, and each check of the validation nodes.
    origin_
        The ``options`` and the ``schema`` for `read_graph`, and the training ``files``.
    n_features_in_
        The number of columns. None without features.
    metadata_
        A dict for anything of yours that JSON can hold, saved with the model.
    """
