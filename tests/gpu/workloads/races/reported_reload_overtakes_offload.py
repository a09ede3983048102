"""The backward pass uploads a saved activation from pinned memory that another stream has yet to download it into.

After https://github.com/NVIDIA/Megatron-LM/issues/7398
"""
import sys

import torch

FIXED = "fixed" in sys.argv
weight = torch.ones(1 << 18, device="cuda", requires_grad=True)
parked, outbound = torch.zeros(1 << 18, pin_memory=True), torch.cuda.Stream()


def park(activation):
    outbound.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(outbound):
        torch.cuda._sleep(delay)
        parked.copy_(activation.detach(), non_blocking=True)  # first
    activation.record_stream(outbound)
    return parked


def bring_back(host):
    if FIXED:
        torch.cuda.current_stream().wait_stream(outbound)
    return host.to("cuda", non_blocking=True)  # second


for turn, value in enumerate((1.0, 3.0)):  # the first turn loads the kernels
    delay = 1 + turn * 500_000_000
    torch.cuda.synchronize()
    weight.grad = None
    hidden = weight * value
    with torch.autograd.graph.saved_tensors_hooks(park, bring_back):
        loss = hidden.pow(2).sum()
    loss.backward()
torch.cuda.synchronize()
print("expected 18, got", weight.grad[0].item())
