"""PPR attention in PyTorch Geometric's conventions: messages go from ``edge_index[0]`` to ``edge_index[1]``."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional as F

from backends.torch import _compat, functional, ops
from backends.torch.caching import cached
from backends.torch.functional import FeaturesLike
from backends.torch.layers import PPRGATLayer
from backends.torch.sparse import Neighbors, refuse_tracing, sorted_by_row
from pprcore import ppr_neighbors
from pprcore._helpers import checks
from pprcore._helpers.sparse import csr_from_arrays, row_of_entries
from pprcore.neighbors.grouping import group_by_row
from pprcore.ppr import Eps

if TYPE_CHECKING:
    from torch_geometric.data import Data, HeteroData

try:
    from torch_geometric.nn import MessagePassing
except ModuleNotFoundError:  # the layer also works without PyG
    from torch.nn import Module as MessagePassing
except AttributeError as error:  # `from backends.torch import ...` would hide it
    raise ImportError(
        f"this PyG cannot be imported with torch {torch.__version__} ({error}): install a newer PyG or an older torch"
    ) from error


#: Options of PyG's layers that have one meaning here, with the values that say so.
_FIXED_OPTIONS: dict[str, tuple[tuple[object, ...], str]] = {
    "add_self_loops": ((False,), "AddPPR already gives each node an entry for itself, with its score"),
    "fill_value": ((0,), "AddPPR gives zeros as the attributes of the entries that are not edges"),
    "aggr": (("add", "sum"), "the output is the attention-weighted sum"),
    "flow": (("source_to_target",), "flip edge_index before AddPPR instead"),
    "decomposed_layers": ((1,), "the fused kernels keep no message for each edge"),
}


@dataclass(frozen=True)
class AddPPR:
    """A transform that adds ``ppr_index`` (2, entries) and ``ppr_score`` (entries,) to a copy of a ``Data``.

    A node attends to the nodes whose messages can reach it, as with ``GATConv``, so its walk runs
    against the edges. If the data has ``edge_attr``, it also gets ``ppr_attr``: each entry's attributes, or
    zeros where the entry is no edge. In a ``HeteroData``, each edge type is treated as a graph of its own.
    Between two node types, the entries are the edges themselves, scored by a walk that goes both ways.

    Parameters
    ----------
    mode, alpha, eps, k, normalization
        See `pprcore.ppr_neighbors`.
    weight
        The attribute with the edges' weights. It is used if the data has it.

    Examples
    --------
    >>> from torch_geometric.data import Data
    >>> AddPPR()(Data(edge_index=torch.tensor([[0], [1]]), num_nodes=2)).ppr_index.tolist()
    [[0, 0, 1], [0, 1, 1]]
    """

    mode: str = "topk"
    alpha: float = 0.25
    eps: Eps = "auto"
    k: int | None = 32
    normalization: str = "sym"
    weight: str | None = "edge_weight"

    def __call__[AnyData: (Data, HeteroData)](self, data: AnyData) -> AnyData:
        refuse_tracing("AddPPR")
        stores = getattr(data, "edge_stores", None)
        if not stores or not all(isinstance(getattr(store, "edge_index", None), Tensor) for store in stores):
            raise TypeError(
                f"AddPPR takes a Data or HeteroData with an edge_index, not this {type(data).__name__}; "
                "apply it before ToSparseTensor and ToDense"
            )
        data = copy.copy(data)
        for store in data.edge_stores:
            self._add_to(store)
        return data

    def _add_to(self, store: Any) -> None:
        senders, receivers = store.size()
        sources, targets = _ends(store.edge_index, senders, receivers)
        weights = getattr(store, self.weight, None) if self.weight else None
        weights = np.ones(len(sources)) if weights is None else _per_edge(str(self.weight), weights, len(sources))
        against = sp.coo_array((weights, (targets, sources)), shape=(receivers, senders))
        options = self.alpha, self.eps, self.k, self.normalization
        if store.is_bipartite():
            both_ways = sp.block_array([[None, against], [against.T, None]])
            ppr = ppr_neighbors(both_ways, "local", *options)[:receivers, receivers:]
        else:
            ppr = ppr_neighbors(against, self.mode, *options)
        entries, device = np.stack([ppr.indices, row_of_entries(ppr.indptr)]), store.edge_index.device
        # PyG's batching shifts every attribute with "index" in its name by the nodes before it.
        store.ppr_index = torch.from_numpy(entries).to(device, torch.long)
        store.ppr_score = torch.from_numpy(ppr.data).to(device)
        if getattr(store, "edge_attr", None) is not None:
            store.ppr_attr = _carried(store.edge_attr, store.edge_index, store.ppr_index, senders)


def _carried(edge_attr: Tensor, edge_index: Tensor, ppr_index: Tensor, senders: int) -> Tensor:
    """Each entry's attributes: its edge's, the mean over an edge's repeats, or zeros."""
    if len(edge_attr) != edge_index.shape[1]:
        raise ValueError(f"edge_attr has {len(edge_attr)} rows, but there are {edge_index.shape[1]} edges")
    sources, targets = torch.cat([edge_index.long(), ppr_index], 1)
    pairs, places = (targets * senders + sources).unique(return_inverse=True)
    of_edges, of_entries = places.split([len(edge_attr), ppr_index.shape[1]])
    index = of_edges.view(-1, *[1] * (edge_attr.dim() - 1)).expand_as(edge_attr)
    # Integers are usually codes, whose mean would be another code, so the largest stands for the repeats.
    reduce = "mean" if edge_attr.is_floating_point() else "amax"
    zeros = edge_attr.new_zeros(len(pairs), *edge_attr.shape[1:])
    return zeros.scatter_reduce(0, index, edge_attr, reduce, include_self=False)[of_entries]


class PPRGATConv(PPRGATLayer, MessagePassing):
    """`PPRGATLayer`, with the same arguments and weights, as a PyG layer. It adds no self-loops.

    `in_channels` may also be a pair, for the sources and the targets of a bipartite graph.

    Examples
    --------
    >>> ppr_index, ppr_score = torch.tensor([[0, 0, 1], [0, 1, 1]]), torch.tensor([1.0, 0.4, 0.6])
    >>> PPRGATConv(5, 8, heads=4)(torch.randn(2, 5), ppr_index, ppr_score).shape
    torch.Size([2, 32])
    """

    takes_pairs = True
    edge_updater: Callable[..., Tensor]
    propagate: Callable[..., Tensor]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        for name, (allowed, reason) in _FIXED_OPTIONS.items():
            value = options.pop(name, allowed[0])
            if isinstance(value, Tensor) or value not in allowed:
                raise ValueError(f"PPRGATConv does not support {name}={value!r}: {reason}")
        super().__init__(*arguments, **options)

    def forward(  # type: ignore[override]
        self,
        x: FeaturesLike | tuple[FeaturesLike, FeaturesLike | None],
        edge_index: Tensor,
        scores: Tensor | None = None,
        return_attention_weights: bool | None = None,
        edge_attr: Tensor | None = None,
        size: tuple[int | None, int | None] | None = None,
    ) -> Tensor | tuple[Tensor, tuple[Tensor, Tensor]]:
        """Attend along the edges.

        Parameters
        ----------
        x
            (nodes, in_channels), dense or sparse; or the sources' features and the targets', which may be None.
        edge_index, scores, edge_attr
            The ``ppr_index``, ``ppr_score`` and ``ppr_attr`` that `AddPPR` adds, or any edges with a score each.
            A layer without `edge_dim` also takes the scores under the name `edge_attr`.
        size
            The numbers of sources and targets. Only needed where the targets have no features.

        Returns
        -------
        A row for each target. With `return_attention_weights`, also `edge_index` and a row of weights for each edge.
        """
        if scores is None and self.edge_dim is None:
            scores, edge_attr = edge_attr, None
        if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
            raise TypeError("PPRGATConv takes no sparse adjacency matrix: pass data.ppr_index, data.ppr_score")
        if not isinstance(scores, Tensor):
            raise TypeError("PPRGATConv needs PPR scores: apply AddPPR() and pass data.ppr_index, data.ppr_score")
        if not isinstance(return_attention_weights, int | None):
            raise TypeError("the fourth argument is return_attention_weights: pass edge_attr and size by name")
        paired = isinstance(x, tuple | list) or (self.lin_dst is not None and not self.v2)
        source_x, own = x if isinstance(x, tuple | list) else (x, x)
        messages = self.send(source_x)
        target = self._project_targets(own, messages, size) if paired or self.lin_dst is not None else None
        sides = _Sides(messages.shape[0], (messages if target is None else target).shape[0], paired)
        if size is not None and any(given not in (None, found) for given, found in zip(size, sides[:2], strict=True)):
            raise ValueError(f"size is {tuple(size)}, but x has {sides.sources} sources and {sides.targets} targets")
        neighbors, order = _as_neighbors(edge_index, scores, sides)
        if order is not None and edge_attr is not None:
            self._check_edge_attr(edge_attr, order.shape[0])
            edge_attr = edge_attr.index_select(0, order)

        watched = hasattr(self, "explain") and (self.explain or _compat.may_have_message_hooks(self))
        wants_attention = bool(watched or return_attention_weights)
        # The kernels take the targets to be the first nodes, so a pair becomes one table.
        table, target = (torch.cat([target, messages]), None) if paired and target is not None else (messages, target)
        sums, attention = self._attend(table, target, neighbors, edge_attr, wants_attention)
        if wants_attention and order is not None:
            attention = torch.empty_like(attention).index_copy(0, order, attention)
        if watched:  # masks and hooks act on each edge's message, which the fused kernels never form
            self._check_mask(edge_index)
            # edge_updater_type: (alpha: Tensor)
            alpha = self.edge_updater(edge_index.long(), alpha=attention)
            # propagate_type: (x: Tensor, alpha: Tensor)
            sums = self.propagate(edge_index.long(), x=messages, alpha=alpha, size=(sides.sources, sides.targets))
            sums = sums.unflatten(1, (self.heads, self.out_channels))
        out = self._output(sums, own).to(messages.dtype)
        return (out, (edge_index, attention)) if return_attention_weights else out

    def _project_targets(self, own: FeaturesLike | None, messages: Tensor, size: Sequence[int | None] | None) -> Tensor:
        if own is not None:
            return (self.lin_dst or self.lin_src)(functional.as_features(own), kernel=self.kernel)
        if self.v2:
            raise ValueError("v2 needs the targets' features, but x is (sources, None)")
        return messages.new_zeros(messages.shape[0] if size is None or size[1] is None else size[1], messages.shape[1])

    def edge_update(self, alpha: Tensor) -> Tensor:
        return F.dropout(alpha, self.dropout, self.training)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        return (x_j.unflatten(1, (self.heads, self.out_channels)) * alpha[..., None]).flatten(1)

    def _check_mask(self, edge_index: Tensor) -> None:
        non_loops = _compat.explained_non_loops(self)
        if self.explain and non_loops is not None and not torch.equal(non_loops, edge_index[0] != edge_index[1]):
            raise ValueError("the edge mask is for other edges: give the explainer data.ppr_index as its edge_index")

    def __prepare_scriptable__(self) -> NoReturn:
        raise TypeError("PPRGATConv does not support torch.jit.script: use torch.export or torch.compile")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"


class _Sides(NamedTuple):
    sources: int
    targets: int
    #: Whether they are different nodes. The matrix then has a column for each target before those of the sources.
    paired: bool

    @property
    def first_source(self) -> int:
        return self.targets if self.paired else 0


def _as_neighbors(edge_index: Tensor, scores: Tensor, sides: _Sides) -> tuple[Neighbors, Tensor | None]:
    """The matrix, and each entry's edge, or None if the edges were already in the order of their targets."""
    if not (scores.requires_grad or torch.compiler.is_exporting()):
        if torch.compiler.is_compiling():  # as a decorator, this would import the compiler with the package
            return torch.compiler.disable(_converted)([edge_index, scores], sides)
        if ops.is_untraced(scores):
            return _converted([edge_index, scores], sides)
    # Tracers and autograd follow only torch's ops. The kernels refuse an index that is out of range.
    indptr, order = sorted_by_row(edge_index[1], sides.targets)
    sources, values = edge_index[0][order], scores.reshape(order.shape)[order].float()
    columns = torch.where(sources < 0, 2**31 - 1, sources + sides.first_source).clamp(max=2**31 - 1).int()
    return Neighbors(indptr, columns, values, values.new_empty(sides.first_source + sides.sources, 0)), order


@cached  # every layer and every epoch passes the same tensors
def _converted(edges: Sequence[Tensor], sides: _Sides) -> tuple[Neighbors, Tensor | None]:
    edge_index, scores = edges
    sources, targets = _ends(edge_index, sides.sources, sides.targets)
    values, order = _per_edge("scores", scores, len(sources)), None
    with torch.inference_mode(False):  # training may meet these tensors again
        if (targets[1:] < targets[:-1]).any():
            indptr, places = group_by_row(targets, sides.targets)
            sources, values = sources.take(places), values.take(places)
            order = torch.from_numpy(places).to(edge_index.device, torch.long)
        else:
            indptr = targets.searchsorted(np.arange(sides.targets + 1, dtype=np.int32))
        matrix = csr_from_arrays(values, sources + sides.first_source, indptr, sides.first_source + sides.sources)
        neighbors = Neighbors.from_csr(matrix, targets_first=True)
        return neighbors if edge_index.is_cpu else neighbors.to(edge_index.device), order


def _ends(edge_index: Tensor, sources: int, targets: int) -> np.ndarray:
    ends = checks.array("edge_index", edge_index if type(edge_index) is Tensor else torch.stack([*edge_index]))
    if ends.ndim != 2 or len(ends) != 2 or ends.dtype.kind not in "iu":
        raise ValueError(f"edge_index must hold integers of shape (2, edges), not {ends.dtype} of shape {ends.shape}")
    try:
        checks.in_range("edge_index", ends[0], sources)
        checks.in_range("edge_index", ends[1], targets)
    except ValueError as error:
        raise ValueError(f"{error}. Apply AddPPR after any transform or sampler that removes nodes") from None
    return ends.astype(np.int32)


def _per_edge(name: str, values: Tensor, edges: int) -> np.ndarray:
    if values.shape not in ((edges,), (edges, 1)):
        raise ValueError(f"{name} has shape {tuple(values.shape)}, but there are {edges} edges")
    return checks.array(name, values if values.dtype == torch.float64 else values.float()).ravel()
