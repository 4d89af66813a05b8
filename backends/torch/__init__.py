"""PPR attention for PyTorch."""

from pprcore._helpers.extras import require

require("torch", extra="torch")

from backends.torch.baselines import APPNP, MLP, PPRGo
from backends.torch.layers import GATLayer, GATv2Layer, PPRGATLayer
from backends.torch.loading import BatchLoader
from backends.torch.models import GAT, PPRGAT
from backends.torch.prediction import predict
from backends.torch.pyg import AddPPR, PPRGATConv
from backends.torch.sparse import Neighbors, SparseMatrix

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
