"""PyTorch has the room, but in pieces of blocks that small tensors keep alive."""
import torch

part = torch.cuda.mem_get_info()[0] // 10
blocks = [torch.empty(part, dtype=bool, device="cuda") for _ in range(8)]  # culprit: out-of-memory torch fragments
kept = []
while blocks:
    blocks.pop()
    kept.append(torch.empty(part * 3 // 5, dtype=torch.uint8, device="cuda"))
torch.empty(3 * part, dtype=torch.uint8, device="cuda")
