"""An offloader swaps a layer's weights once an event from after the forward pass is done, but backward reads them too.

After https://github.com/Nerogar/OneTrainer/issues/1306
"""
import sys

import torch

FIXED = "fixed" in sys.argv
layers = [torch.full((1024, 1024), scale / 1024).pin_memory() for scale in (1, -1)]
resident, swapper = torch.empty(1024, 1024, device="cuda"), torch.cuda.Stream()
for delay in (1, 500_000_000):  # the first turn loads the kernels
    torch.cuda.synchronize()
    resident.copy_(layers[0], non_blocking=True)
    batch = torch.ones(256, 1024, device="cuda", requires_grad=True)
    loss = (batch @ resident).sum()
    layer_done = torch.cuda.current_stream().record_event()
    torch.cuda._sleep(delay)
    loss.backward()  # first
    swapper.wait_event(layer_done)
    if FIXED:
        swapper.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(swapper):
        resident.copy_(layers[1], non_blocking=True)  # second
torch.cuda.synchronize()
print("expected 1, got", batch.grad[0, 0].item())
