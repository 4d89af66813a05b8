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
    _refuse_other_options(conv, uses_ppr)

    shape, paired = (conv.heads, conv.out_channels), not isinstance(conv.in_channels, int)
    if v2:
        att, linears = conv.att, {"lin_src": conv.lin_l, "lin_dst": None if conv.share_weights else conv.lin_r}
    else:
        att = torch.cat([conv.att_dst, conv.att_src])
        linears = {"lin_src": conv.lin_src if paired else conv.lin, "lin_dst": conv.lin_dst}
    weights = {"att": att, "bias": conv.bias}
    for name, linear in (linears | {"res": conv.res}).items():
        if linear is not None:
            weights |= {f"{name}.weight": linear.weight.T, f"{name}.bias": linear.bias}
    edge_dim = None
    if conv.lin_edge is not None:
        per_attribute = conv.lin_edge.weight.T.unflatten(1, shape)
        if not v2:
            per_attribute = (per_attribute * conv.att_edge).sum(-1)
        if uses_ppr:
            weights["ppr_weight"], per_attribute = per_attribute[0], per_attribute[1:]
        if len(per_attribute):
            edge_dim, weights["lin_edge.weight"] = len(per_attribute), per_attribute.flatten(1)

    sources = len(weights["lin_src.weight"])
    targets = len(weights.get("lin_dst.weight", weights["lin_src.weight"]))
    names = "out_channels", "heads", "concat", "dropout", "negative_slope", "residual"
    options = {name: getattr(conv, name) for name in names} | {
        "in_channels": (sources, targets) if paired or sources != targets else sources,
        "bias": conv.bias is not None,
        "v2": v2,
        "edge_dim": edge_dim,
        "share_weights": v2 and conv.share_weights,
    }
    return options, {name: weight.detach() for name, weight in weights.items() if weight is not None}


def _refuse_other_options(conv: Any, uses_ppr: bool) -> None:
    if uses_ppr and conv.edge_dim is None:
        raise ValueError("conv has edge_dim=None, so it has no weight for the PPR scores; it needs edge_dim=1 or more")
    wanted: dict[str, object] = {"flow": "source_to_target"}
    if conv.edge_dim is not None:
        wanted["add_self_loops"] = False  # PyG would overwrite the attributes of each node's own entry
    for name, value in wanted.items():
        if getattr(conv, name) != value:
            raise ValueError(f"conv has {name}={getattr(conv, name)!r}; only {name}={value!r} can be copied")
    if conv.aggr not in ("add", "sum"):
        raise ValueError(f"conv has aggr={conv.aggr!r}; only aggr='add' can be copied")
    if any(map(torch.nn.parameter.is_lazy, conv.parameters())):
        raise ValueError("conv has in_channels=-1 and no weights yet; call it once first")
