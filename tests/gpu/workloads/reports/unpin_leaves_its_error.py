"""A helper unpins memory that was never pinned and shrugs, and the next kernel reports it. After NVIDIA/cccl#11070."""
import torch

x, host = torch.ones(8, device="cuda") * 2, torch.ones(1 << 20)
torch.cuda.cudart().cudaHostUnregister(host.data_ptr())  # culprit: leftover-error
print((x + 1).sum().item())
