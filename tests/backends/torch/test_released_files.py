"""State dicts that version 0.2.0 saved, with the outputs that it computed."""

from pathlib import Path

import pytest
import scipy.sparse as sp
import torch

from backends.torch import APPNP, GAT, MLP, PPRGAT, Neighbors, PPRGATConv, PPRGATLayer, PPRGo

SAVED = torch.load(Path(__file__).parents[2] / "fixtures/torch-0.2.0/state-dicts.pt")
MODELS = {
    "layer": PPRGATLayer(5, 3, heads=2),
    "v2 layer": PPRGATLayer(5, 3, 2, False, 0.1, 0.05, True, True, False),
    "conv": PPRGATConv(5, 3, heads=2, v2=True),
    "model": PPRGAT(5, 2, 3, heads=2, dense_layers=1, output_layers=1, skip=True, residual=True, norm=True),
    "gat": GAT(5, 2, 3, heads=2, out_heads=2, v2=True),
    "appnp": APPNP(5, 4, 3, steps=3),
    "pprgo": PPRGo(5, 4, 3),
    "mlp": MLP(5, 4, 3),
}


@pytest.mark.parametrize("name", SAVED["models"])
def test_a_state_dict_loads_and_gives_the_same_outputs(name):
    model, saved = MODELS[name].eval(), SAVED["models"][name]
    model.load_state_dict(saved["state"])
    neighbors = Neighbors.from_csr(sp.csr_array(SAVED["ppr"].numpy()))
    graph = (torch.stack(neighbors.pairs()[::-1]), neighbors.scores) if name == "conv" else (neighbors,)
    torch.testing.assert_close(model(SAVED["x"], *graph), saved["out"])
