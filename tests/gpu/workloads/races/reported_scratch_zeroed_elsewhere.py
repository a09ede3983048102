"""A Triton kernel counts into scratch memory that its allocator zeroes on a stream from PyTorch's pool.

After https://github.com/triton-lang/triton/pull/10186
"""
import sys

import torch
import triton
import triton.language as tl

FIXED = "fixed" in sys.argv


@triton.jit
def count(tokens, totals, BLOCK: tl.constexpr):
    ids = tl.load(tokens + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    tl.atomic_add(totals + ids, tl.full((BLOCK,), 1, tl.int32))


tokens, pooled = torch.arange(1 << 16, device="cuda") % 256, torch.cuda.Stream()
for delay in (1, 500_000_000):  # the first turn loads the kernels
    torch.cuda.synchronize()
    with torch.cuda.stream(pooled):
        torch.cuda._sleep(delay)
        scratch = torch.zeros(256, dtype=torch.int32, device="cuda")  # first
    if FIXED:
        torch.cuda.current_stream().wait_stream(pooled)
    count[(256,)](tokens, scratch, BLOCK=256)  # second
torch.cuda.synchronize()
print("expected 256, got", scratch[0].item())
