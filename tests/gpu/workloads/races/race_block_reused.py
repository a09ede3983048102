"""A tensor is dropped while a side stream has yet to read it, and the pool gives its block to the next one."""
import sys

import torch

FIXED = "fixed" in sys.argv
side = torch.cuda.Stream()
for delay in (1, 1_000_000_000):  # the first turn loads the kernels
    torch.cuda.synchronize()
    batch = torch.full((1 << 20,), 3.0, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(delay)
        doubled = batch * 2  # first
    if FIXED:
        batch.record_stream(side)
    del batch
    labels = torch.full((1 << 20,), -1.0, device="cuda")  # second
    torch.cuda.synchronize()
    del labels
print("expected 6, got", doubled[0].item())
