from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from planted import planted

from backends.common.tasks import Task
from backends.torch import PPRGAT, predict
from backends.torch.devices import choose_device, seeded
from backends.torch.distributed import Team
from backends.torch.linear import Linear
from pprgat import NodeClassifier
from pprgat.datasets.dataset import undirected
from pprgat.names import MODELS
from pprgat.training import recipe
from pprgat.training.problem import Problem
from pprgat.training.structure import Structure
from pprgat.training.torch_trainer import Trainer


def test_a_card_that_torch_cannot_run_gives_the_cpu_or_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", Mock())
    assert choose_device("auto") == torch.device("cuda")
    torch.ones.side_effect = RuntimeError("CUDA error: no kernel image\nadvice on debugging")
    with pytest.warns(UserWarning, match="Using the CPU.*no kernel image$"):
        assert choose_device("auto") == torch.device("cpu")
    with pytest.raises(ValueError, match=r"'cuda' is not available.*no kernel image$"):
        choose_device("cuda")


def test_a_full_gpu_is_a_memory_error_with_advice():
    model = PPRGAT(3, 4, 2)
    model.stages[1].layer.lin_src.register_forward_hook(Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory")))
    with pytest.raises(MemoryError, match="GPU ran out of memory"):
        predict(model, np.ones((5, 3)), sp.eye_array(5))


def test_so_is_one_in_fit_or_in_a_prediction_for_some_nodes(monkeypatch):
    graph, x, labels = planted(60)
    model = NodeClassifier(epochs=2).fit(graph, x, labels)
    monkeypatch.setattr(Linear, "forward", Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory")))
    for call in (lambda: model.predict(graph, x, nodes=[3]), lambda: model.fit(graph, x, labels)):
        with pytest.raises(MemoryError, match="GPU ran out of memory"):
            call()


@pytest.fixture(scope="module")
def like_ppi():
    """Graphs as large and as dense as PPI's largest: 20 to train on and 2 to validate."""
    size, random = 3480, np.random.default_rng(0)
    ids = np.repeat(np.arange(22), size)
    edges = random.integers(size, size=(15 * len(ids), 2)) + size * np.repeat(ids, 15)[:, None]
    task = Task.of(np.zeros((len(ids), 121), np.int32), 121, "micro_f1")
    split = np.split(np.arange(len(ids)), [20 * size])
    return Problem.of(Structure(undirected(edges, len(ids))), np.zeros((len(ids), 50), np.float32), task, *split, ids)


@pytest.mark.parametrize("gibibytes", [8, 16, 40])
def test_ppi_keeps_one_graph_a_step_on_a_gpu(like_ppi, monkeypatch, gibibytes):
    monkeypatch.setattr(Team, "on", lambda *_: Team(device=torch.device("cuda")))
    monkeypatch.setattr(torch.cuda, "mem_get_info", Mock(return_value=(gibibytes * 2**30,) * 2))
    for model in MODELS:
        steps = Trainer(like_ppi, recipe.load("ppi", model))._groups(like_ppi.train)
        assert len(steps) == 20, model
        np.testing.assert_array_equal(steps, like_ppi.train.reshape(20, -1))
    assert torch.cuda.mem_get_info.called


def test_training_on_the_cpu_leaves_accelerators_alone(monkeypatch):
    reseed = Mock()
    monkeypatch.setattr(torch.cuda, "manual_seed_all", reseed)
    monkeypatch.setattr(torch.mps, "manual_seed", reseed)
    graph, x, labels = planted(60)
    NodeClassifier(epochs=2, device="cpu").fit(graph, x, labels)
    reseed.assert_not_called()


@pytest.mark.parametrize("device", ["cpu", *(["cuda"] if torch.cuda.is_available() else [])])
def test_the_block_is_seeded_and_the_callers_stream_goes_on(device):
    torch.manual_seed(3)
    expected_inside = torch.rand(4, device=device)
    torch.manual_seed(7)
    expected_after = torch.rand(4, device=device)
    torch.manual_seed(7)
    with seeded(3, torch.device(device)):
        assert torch.equal(torch.rand(4, device=device), expected_inside)
    assert torch.equal(torch.rand(4, device=device), expected_after)
