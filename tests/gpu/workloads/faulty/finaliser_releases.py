"""A wrapper releases the primary in both close() and its finaliser, and takes PyTorch's reference."""
import driver
import torch


class Session:
    def __init__(self):
        driver.retain_primary()

    def close(self):
        driver.cu.cuDevicePrimaryCtxRelease_v2(0)  # culprit: over-release

    __del__ = close


x = torch.ones(8, device="cuda")
torch.cuda.synchronize()
Session().close()
try:
    x.cpu()
except RuntimeError:
    print("torch failed")
