"""Two streams write the two halves of one tensor at once, and then its even and odd columns."""
import torch

out, streams = torch.zeros(256, 256, device="cuda"), [torch.cuda.Stream(), torch.cuda.Stream()]
for parts in ((out[:128], out[128:]), (out[:, ::2], out[:, 1::2])):
    torch.cuda.synchronize()
    for stream, part in zip(streams, parts, strict=True):
        with torch.cuda.stream(stream):
            part.add_(1)
torch.cuda.synchronize()
print("expected 2, got", out.mean().item())
