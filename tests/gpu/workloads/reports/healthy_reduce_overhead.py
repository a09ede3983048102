"""torch.compile captures graphs by itself, forwards and backwards."""
import torch

model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU()).cuda()
compiled = torch.compile(model, mode="reduce-overhead")
for _ in range(5):
    model.zero_grad()
    compiled(torch.ones(8, 64, device="cuda")).sum().backward()
