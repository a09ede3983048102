"""A spawned child opens its parent's tensor through CUDA's IPC."""
import torch
import torch.multiprocessing


def work(_rank, shared):
    shared.add_(1)
    torch.cuda.synchronize()


if __name__ == "__main__":
    x = torch.zeros(1024, device="cuda")
    torch.multiprocessing.spawn(work, (x,))
    print(x.sum().item())
