"""A custom kernel is launched on stream 0 while PyTorch captures. After pytorch/pytorch#114048."""
import driver
import torch

x = torch.ones(8, device="cuda") * 2
kernel = driver.load_kernel()


def custom_op():
    driver.check(driver.cu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None))  # culprit: missed-by-capture


custom_op()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = x * 2
    custom_op()
graph.replay()
