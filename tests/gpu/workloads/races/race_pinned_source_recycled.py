"""An extension uploads from a pinned temporary by raw pointer, and PyTorch hands that block out again meanwhile."""
import sys

import minikv
import torch

FIXED = "fixed" in sys.argv


def restore(slot, chunk):
    pinned = chunk.pin_memory()  # culprit: stream-race
    if FIXED:
        in_flight.append(pinned)
    minikv.upload(slot.data_ptr(), pinned.data_ptr(), chunk.nbytes)  # culprit: stream-race


cache, in_flight = torch.zeros(4, 1 << 16, device="cuda"), []
for _request in range(2):
    torch.cuda._sleep(600_000_000)  # the model's previous step
    for layer in range(4):
        restore(cache[layer], torch.full((1 << 16,), float(layer)))
    torch.cuda.synchronize()
    in_flight.clear()
    print("expected [0.0, 1.0, 2.0, 3.0], got", cache.cpu()[:, 0].tolist())
