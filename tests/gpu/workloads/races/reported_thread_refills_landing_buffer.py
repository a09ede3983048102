"""A thread fetches the next layer into a buffer as soon as the main thread has queued, not run, its copy from there.

After https://github.com/vllm-project/vllm/pull/32881
"""
import queue
import sys
import threading

import torch

FIXED = "fixed" in sys.argv
remote = [torch.full((1 << 18,), layer + 1.0).pin_memory() for layer in range(4)]
experts, landing = torch.zeros(4, 1 << 18, device="cuda"), torch.zeros(1 << 18, device="cuda")
main, mover = torch.cuda.current_stream(), torch.cuda.Stream()
landed, taken = queue.Queue(), queue.Queue()


def fetch():
    for layer, source in enumerate(remote):
        if FIXED:
            mover.wait_stream(main)
        with torch.cuda.stream(mover):
            landing.copy_(source, non_blocking=True)  # second
        mover.synchronize()
        landed.put(layer)
        taken.get()


torch.cuda._sleep(1)  # loads the kernel
torch.cuda.synchronize()
threading.Thread(target=fetch, daemon=True).start()
for _ in remote:
    layer = landed.get(timeout=30)
    torch.cuda._sleep(200_000_000)  # the model's step
    experts[layer].copy_(landing)  # first
    taken.put(layer)
print("expected [1.0, 2.0, 3.0, 4.0], got", experts.cpu()[:, 0].tolist())
