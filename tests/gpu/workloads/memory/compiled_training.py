"""Trains a small transformer under `torch.compile`, and prints PyTorch's own peak."""
import torch

layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True, dropout=0.0)
model = torch.nn.TransformerEncoder(layer, 1).cuda()
compiled = torch.compile(model)
optimiser = torch.optim.AdamW(model.parameters())
for _ in range(4):
    tokens = torch.randn(64, 256, 512, device="cuda")
    loss = compiled(tokens).square().mean()
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
print(torch.cuda.max_memory_allocated())
