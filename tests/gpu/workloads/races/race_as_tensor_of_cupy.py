"""torch.as_tensor ignores the stream that CuPy's array interface names, and reads too early."""
import sys

import cupy
import torch

FIXED = "fixed" in sys.argv
mine, image = cupy.cuda.Stream(non_blocking=True), cupy.zeros(1 << 16, "f")
for delay, value in ((1, 1), (1_000_000_000, 3)):  # the first turn loads the kernels
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.ExternalStream(mine.ptr)):
        torch.cuda._sleep(delay)
    with mine:
        image.fill(value)  # first
        doubled = (torch.from_dlpack(image) if FIXED else torch.as_tensor(image, device="cuda")) * 2  # second
print("expected 6, got", doubled[0].item())
