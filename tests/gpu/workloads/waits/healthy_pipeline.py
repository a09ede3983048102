"""CuPy prepares each batch on a thread and a stream of its own, PyTorch waits long only for its own work."""
import queue
import threading

import cupy
import torch


def prepare():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for _ in range(5):
            batch = cupy.ones(1 << 20) * 2
            stream.synchronize()
            batches.put(batch)


batches = queue.Queue(1)
threading.Thread(target=prepare, name="prepare").start()
for _ in range(5):
    batch = torch.from_dlpack(batches.get())
    torch.cuda._sleep(500_000_000)
    print(batch.sum().item())
