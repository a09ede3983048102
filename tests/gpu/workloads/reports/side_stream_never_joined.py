"""A side stream joins PyTorch's capture, and its work is never joined back."""
import torch

x, side = torch.ones(8, device="cuda") * 2, torch.cuda.Stream()
x += 1
with torch.cuda.graph(torch.cuda.CUDAGraph()):
    first = torch.cuda.current_stream()
    for turn in range(2):
        side.wait_stream(first)  # culprit: capture-broken
        with torch.cuda.stream(side):
            x += 1
        if turn == 0:
            first.wait_stream(side)
