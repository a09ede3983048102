"""A profiler sets the flags of the current context, which is PyTorch's."""
import torch
from cuda.bindings import driver

x = torch.ones(8, device="cuda")
driver.cuCtxSetFlags(driver.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC)  # culprit: flags-changed
print(x.sum().item())
