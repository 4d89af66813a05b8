"""Time and memory of the torch layer and of training, on the CPU."""

import torch

from backends.torch import Neighbors, PPRGATLayer
from pprcore import ppr_neighbors
from pprgat import datasets
from pprgat.research.experiment import Experiment
from pprgat.training import recipe

from . import graphs


class Layer:
    params = (("1x3", "1x7", "8x8", "4x64"), (False, True))
    param_names = ("heads x channels", "v2")

    def setup(self, shape: str, v2: bool) -> None:
        heads, channels = map(int, shape.split("x"))
        self.neighbors = Neighbors.from_csr(ppr_neighbors(graphs.power_law(20_000)))
        self.x = torch.randn(20_000, 64, requires_grad=True)
        self.layer = PPRGATLayer(64, channels, heads, v2=v2)
        self.layer(self.x, self.neighbors)

    def time_inference(self, shape: str, v2: bool) -> None:
        with torch.no_grad():
            self.layer(self.x, self.neighbors)

    def time_forward_and_backward(self, shape: str, v2: bool) -> None:
        self.layer(self.x, self.neighbors).sum().backward()

    def peakmem_forward_and_backward(self, shape: str, v2: bool) -> None:
        self.time_forward_and_backward(shape, v2)


class Training:
    params = ("demo", "cora", "pubmed")
    param_names = ("data set",)

    def setup(self, name: str) -> None:
        if name != "demo":
            graphs.load(name)  # skips without the data
        self.dataset = datasets.load(name)
        self.recipe = recipe.load(name, "pprgat", overrides={"epochs": 100, "patience": 100})
        Experiment(self.dataset, self.recipe.model_copy(update={"epochs": 1})).run(seed=0)

    def time_100_epochs(self, name: str) -> None:
        Experiment(self.dataset, self.recipe).run(seed=0)

    def peakmem_100_epochs(self, name: str) -> None:
        self.time_100_epochs(name)
