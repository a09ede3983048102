"""PyTorch's cache has the card, and a plug-in cannot even make its context."""
import driver
import torch

torch.empty(torch.cuda.mem_get_info()[0] - (100 << 20), dtype=torch.int8, device="cuda")  # culprit: out-of-memory torch
driver.create_context()
