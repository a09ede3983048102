"""torch.compile builds kernels in worker processes, and replays them as graphs."""
import torch


@torch.compile(mode="reduce-overhead")
def step(x):
    return (x * 2 + 1).relu().sum()


print([step(torch.ones(256, device="cuda")).item() for _ in range(4)])
