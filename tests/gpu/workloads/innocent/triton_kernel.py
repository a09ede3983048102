"""Triton launches its own kernel through generated glue, in PyTorch's context."""
import torch
import triton
import triton.language as tl


@triton.jit
def double(pointer):
    at = pointer + tl.arange(0, 16)
    tl.store(at, 2 * tl.load(at))


x = torch.ones(16, device="cuda")
double[(1,)](x)
print(x.sum().item())
