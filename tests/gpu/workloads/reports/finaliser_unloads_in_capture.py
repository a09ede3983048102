"""A compiled kernel's finaliser unloads its module while a graph is captured. After vllm-project/vllm#54646."""
import driver
import torch


class Compiled:
    def __init__(self):
        self.module = driver.make(driver.cu.cuModuleLoadData, driver.PTX)

    def __del__(self):
        driver.cu.cuModuleUnload(self.module)  # culprit: capture-broken


x = torch.ones(8, device="cuda") * 2
best = Compiled()
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    best = None
    y = x * 2
