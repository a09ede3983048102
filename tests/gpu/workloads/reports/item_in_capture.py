"""A step reads a value on the host, and so syncs the stream that is captured. After microsoft/onnxruntime#15002."""
import torch

x = torch.ones(8, device="cuda") * 2
x.sum().item()
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    y = x * 2
    if y.sum().item() > 0:  # culprit: capture-broken
        y += 1
