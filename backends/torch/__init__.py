"""PPR attention for PyTorch."""

from typing import TYPE_CHECKING

from pprcore._helpers.extras import require

require("torch", extra="torch")

from backends.torch.baselines import APPNP, MLP, PPRGo
from backends.torch.layers import GATLayer, GATv2Layer, PPRGATLayer
from backends.torch.loading import BatchLoader
from backends.torch.models import GAT, PPRGAT
from backends.torch.prediction import predict
from backends.torch.sparse import Neighbors, SparseMatrix

if TYPE_CHECKING:
    from backends.torch.pyg import AddPPR, PPRGATConv
else:

    def __getattr__(name: str) -> type:
        """PyG takes seconds to import, so it waits until a name that needs it is asked for."""
        if name not in ("AddPPR", "PPRGATConv"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from backends.torch import pyg

        return getattr(pyg, name)


__all__ = [
    "APPNP",
    "GAT",
    "MLP",
    "PPRGAT",
    "AddPPR",
    "BatchLoader",
    "GATLayer",
    "GATv2Layer",
    "Neighbors",
    "PPRGATConv",
    "PPRGATLayer",
    "PPRGo",
    "SparseMatrix",
    "predict",
]
