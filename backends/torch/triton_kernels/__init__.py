"""The fused GPU kernels. Importing this package imports Triton, so `ops` does it on first use."""

from backends.torch.triton_kernels.launch import attend, attend_backward, sparse_product

__all__ = ["attend", "attend_backward", "sparse_product"]
