"""A search for the largest batch that fits beside CuPy, and then work with it."""
import cupy
import torch

held = cupy.empty(cupy.cuda.Device().mem_info[0] - (6 << 30), "uint8")
batch = 1 << 33
while True:
    try:
        print("right:", (torch.ones(batch, device="cuda") * 2)[-1].item() == 2)
        break
    except torch.OutOfMemoryError:
        batch //= 2
