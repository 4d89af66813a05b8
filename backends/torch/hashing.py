"""The CPU kernel's dropout hash in stock ops, so that any device drops the same entries without the host."""

import torch
from torch import Tensor

#: These spread a 64-bit seed over a 32-bit key.
SEED_FACTORS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9
#: An entry's counter is the key plus these multiples of its target, source and head.
COUNTER_STEPS = 0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D
#: MurmurHash3's finaliser.
COUNTER_FACTORS = 0x85EBCA6B, 0xC2B2AE35
_LOW_32 = 2**32 - 1


def threshold_and_scale(rate: float) -> tuple[int, float]:
    """An entry is dropped if the top 24 bits of its hash are below the threshold, and scaled if not."""
    threshold = int(rate * 2**24)
    return threshold, 1 / (1 - rate) if 0 < threshold < 2**24 else 1.0


def keep_factors(targets: Tensor, sources: Tensor, heads: int, seed: Tensor, rate: float) -> Tensor:
    """0 or 1 / (1 - rate) for each pair and head. Torch's integers are signed, so shifts are masked."""
    key = (seed + 1) * (SEED_FACTORS[0] - 2**64)
    key = (key ^ (key >> 31 & 2**33 - 1)) * (SEED_FACTORS[1] - 2**64) >> 32
    counter = key + targets.long() * COUNTER_STEPS[0] + sources.long() * COUNTER_STEPS[1]
    counter = (counter[:, None] + torch.arange(heads, device=counter.device) * COUNTER_STEPS[2]) & _LOW_32
    for shift, factor in zip((16, 13), COUNTER_FACTORS, strict=True):
        counter = (counter ^ counter >> shift) * factor & _LOW_32
    threshold, scale = threshold_and_scale(rate)
    return (counter >= threshold << 8).float() * scale
