"""A CUDA graph is captured and replayed, with expandable segments."""
import os

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
import torch

x = torch.zeros(1 << 20, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    x += 1
for _ in range(5):
    graph.replay()
print(x[0].item())
