"""CuPy works on a stream that has joined PyTorch's capture, so its kernel is in the graph."""
import cupy
import torch

x, side = torch.ones(8, device="cuda") * 2, torch.cuda.Stream()
view, graph = cupy.asarray(x), torch.cuda.CUDAGraph()
view += 1
with torch.cuda.graph(graph):
    x *= 2
    side.wait_stream(torch.cuda.current_stream())
    with cupy.cuda.Stream.from_external(side):
        view += 1
    torch.cuda.current_stream().wait_stream(side)
graph.replay()
print("right:", x[0].item() == 7)
