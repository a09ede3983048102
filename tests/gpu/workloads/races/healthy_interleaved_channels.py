"""PyTorch and CuPy update the interleaved channels of one image at once, each channel on a stream of its own."""
import cupy
import torch

image = torch.zeros(512, 512, 3, device="cuda")
view = cupy.from_dlpack(image)
red, green, blue = torch.cuda.Stream(), torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)
ramp = torch.ones(512, 512, device="cuda")
torch.cuda.synchronize()
for turn in range(8):
    with torch.cuda.stream(red):
        image[..., 0].add_(1)
    with torch.cuda.stream(green):
        image[..., 1].copy_(ramp * turn)
    with blue:
        view[..., 2].fill(turn * 2)
torch.cuda.synchronize()
print("expected [8.0, 7.0, 14.0], got", image[-1, -1].tolist())
