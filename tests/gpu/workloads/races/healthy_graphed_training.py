"""torch.compile replays the forward and backward passes as graphs, which share the blocks of one private pool."""
import torch

model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 16)).cuda()
optimiser = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
compiled = torch.compile(model, mode="reduce-overhead")
for _ in range(10):
    torch.compiler.cudagraph_mark_step_begin()
    optimiser.zero_grad()
    loss = compiled(torch.randn(64, 256, device="cuda")).square().mean()
    loss.backward()
    optimiser.step()
print("finite:", loss.isfinite().item())
