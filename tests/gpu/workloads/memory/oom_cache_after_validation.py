"""PyTorch's validation has ended, but its cache leaves CuPy no room for the metrics."""
import cupy
import torch

weights = torch.zeros(1 << 28, device="cuda")
size = torch.cuda.mem_get_info()[0] * 3 // 4


def validate():
    logits = torch.empty(size, dtype=torch.uint8, device="cuda")  # culprit: out-of-memory torch idle-cache
    return logits[:8].sum().item()


validate()
cupy.empty(size // 2, "uint8")
