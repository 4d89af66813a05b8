from unittest.mock import Mock

import pytest
import torch

from backends.torch.devices import choose_device, explaining_memory, seeded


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
    step = explaining_memory()(Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory")))
    with pytest.raises(MemoryError, match="smaller batch_size"):
        step()


def test_seeding_the_cpu_leaves_accelerators_alone(monkeypatch):
    reseed = Mock()
    monkeypatch.setattr(torch.cuda, "manual_seed_all", reseed)
    monkeypatch.setattr(torch.mps, "manual_seed", reseed)
    with seeded(3, torch.device("cpu")):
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
