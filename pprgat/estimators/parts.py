"""What a graph's unconnected parts mean for training. `components` gives each node's part."""

import numpy as np

from backends.common.tasks import Nodes

#: Many small parts are learned in steps of about this many nodes, if no labelled part has over the second number.
GROUP_NODES, LARGEST_PART = 2**11, 2**13
#: Parts in which less than this share of the nodes is left to predict are there only to be learned from.
LEFT_SHARE = 0.05


def groups_of(components: Nodes, train: Nodes) -> Nodes | None:
    """Each node's group of whole parts, if a step on one group would cost a fraction of a step on all."""
    sizes = np.bincount(components)
    if len(train) < 2 * GROUP_NODES or sizes[components[train]].max() > min(LARGEST_PART, len(components) / 4):
        return None
    order = np.random.default_rng(0).permutation(len(sizes))  # files often list their graphs by class
    starts = np.cumsum(sizes[order]) - sizes[order]
    return (starts // GROUP_NODES)[np.argsort(order)][components]


def is_inductive(components: Nodes, learned: Nodes, many_parts: bool) -> bool:
    """Whether the nodes to predict mostly lie where no path leads to a `learned` label."""
    left = len(components) - len(learned)
    in_reach = np.count_nonzero(np.isin(components, components[learned])) - len(learned)
    return bool(in_reach < max(left / 2, LEFT_SHARE * len(components) * many_parts))
