"""Training with a prefetching stream, awaited and recorded as PyTorch's manual says, and a fused optimiser."""
import torch
import torchvision

model, copier = torchvision.models.resnet18().cuda(), torch.cuda.Stream()
optimisers = [
    torch.optim.AdamW(model.parameters(), fused=True),
    torch.optim.SGD(model.parameters(), momentum=0.9, foreach=True),
]
host = [torch.randn(16, 3, 64, 64).pin_memory() for _ in range(6)]


def fetch(step):
    with torch.cuda.stream(copier):
        return host[step].cuda(non_blocking=True).mul(0.5)


ahead = fetch(0)
for step in range(5):
    torch.cuda.current_stream().wait_stream(copier)
    batch = ahead
    batch.record_stream(torch.cuda.current_stream())
    ahead = fetch(step + 1)
    model.zero_grad()
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(batch).square().mean()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimisers[step % 2].step()
print("finite:", loss.isfinite().item())
