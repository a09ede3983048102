"""Loading a checkpoint again replaces a matrix that is derived from it, and a graph still multiplies by the old one.

After https://github.com/vllm-project/vllm/pull/48251
"""
import sys

import torch

FIXED = "fixed" in sys.argv


class Projection:
    matrix = None

    def load(self, checkpoint):
        derived = checkpoint.cuda().t().contiguous()
        if FIXED and self.matrix is not None:
            self.matrix.copy_(derived)
        else:
            self.matrix = derived  # culprit: stale-tensor


layer, tokens = Projection(), torch.ones(16, 256, device="cuda")
layer.load(torch.full((256, 256), 1 / 256))
side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
torch.cuda.synchronize()
with torch.cuda.stream(side):
    torch.mm(tokens, layer.matrix)  # loads the kernels
with torch.cuda.graph(graph, stream=side):
    out = torch.mm(tokens, layer.matrix)
graph.replay()
print("at first:", out[0, 0].item())
layer.load(torch.full((256, 256), 3 / 256))
graph.replay()
print("expected 3, got", out[0, 0].item())
