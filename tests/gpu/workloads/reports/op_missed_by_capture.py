"""CuPy launches on its own stream in the middle of PyTorch's capture, so the graph silently lacks that step."""
import cupy
import torch

x = torch.ones(8, device="cuda")
hidden = x * 2
view = cupy.asarray(hidden)
view *= 0
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    torch.mul(x, 2, out=hidden)
    view *= 0  # culprit: missed-by-capture
    y = hidden + 1
graph.replay()
print("expected 1, got", y[0].item())
