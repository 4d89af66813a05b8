"""Reading the options and weights of PyG's attention layers."""

import sys
from typing import Any

import torch
from torch import Tensor


def read(conv: Any, uses_ppr: bool) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The arguments and the state dict of the layer that computes what `conv` does."""
    pyg = sys.modules.get("torch_geometric.nn")
    if pyg is None or type(conv) not in (pyg.GATConv, pyg.GATv2Conv):
        raise TypeError(f"conv must be a PyG GATConv or GATv2Conv, not {type(conv).__name__}")
    v2 = type(conv) is pyg.GATv2Conv
    _refuse_other_options(conv, v2, uses_ppr)

    shape = conv.heads, conv.out_channels
    weights = {"bias": conv.bias}
    if v2:
        weights["att"] = conv.att
        for name, linear in (("lin_src", conv.lin_l), ("lin_dst", conv.lin_r)):
            weights |= {f"{name}.weight": linear.weight.T, f"{name}.bias": linear.bias}
    else:
        weights |= {"lin_src.weight": conv.lin.weight.T, "att": torch.cat([conv.att_dst, conv.att_src])}
    if uses_ppr:
        edge_weight = conv.lin_edge.weight.view(shape)
        weights["ppr_weight"] = edge_weight if v2 else (edge_weight * conv.att_edge[0]).sum(-1)

    options = {name: getattr(conv, name) for name in ("out_channels", "heads", "concat", "dropout", "negative_slope")}
    options |= {"in_channels": len(weights["lin_src.weight"]), "bias": conv.bias is not None, "v2": v2}
    return options, {name: weight.detach() for name, weight in weights.items() if weight is not None}


def _refuse_other_options(conv: Any, v2: bool, uses_ppr: bool) -> None:
    wanted = {"edge_dim": 1 if uses_ppr else None, "residual": False, "flow": "source_to_target"}
    if uses_ppr:
        wanted["add_self_loops"] = False  # PyG would overwrite each node's own score
    if v2:
        wanted["share_weights"] = False
    for name, value in wanted.items():
        if getattr(conv, name) != value:
            raise ValueError(f"conv has {name}={getattr(conv, name)!r}; only {name}={value!r} can be copied")
    if conv.aggr not in ("add", "sum"):
        raise ValueError(f"conv has aggr={conv.aggr!r}; only aggr='add' can be copied")
    if not isinstance(conv.in_channels, int):
        raise ValueError(f"conv has in_channels={conv.in_channels!r}; a bipartite layer cannot be copied")
    if any(map(torch.nn.parameter.is_lazy, conv.parameters())):
        raise ValueError("conv has in_channels=-1 and no weights yet; call it once first")
