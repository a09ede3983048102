"""A scheduler reads token counts from pinned memory while their download is still queued.

After https://github.com/vllm-project/vllm/pull/36013
"""
import sys

import torch

FIXED = "fixed" in sys.argv
guesses = torch.arange(8, device="cuda").repeat(64, 1)
on_host = torch.zeros(64, dtype=torch.int64, pin_memory=True)
counts = on_host.numpy()
for delay, limit in ((1, 1), (500_000_000, 3)):  # the first turn loads the kernels
    torch.cuda.synchronize()
    torch.cuda._sleep(delay)
    kept = (guesses < limit).sum(1)
    on_host.copy_(kept, non_blocking=True)  # first
    if FIXED:
        torch.cuda.current_stream().record_event().synchronize()
    lengths = torch.tensor(counts + 10, device="cuda")  # second
print("expected 13, got", lengths[0].item())
