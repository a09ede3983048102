"""Gradient hooks fill one bucket from two streams, and the reducer waits only for the stream of the last hook.

After https://github.com/deepspeedai/DeepSpeed/issues/8061
"""
import sys
from functools import partial

import torch

FIXED = "fixed" in sys.argv
SIZE = 1 << 16
weights = [torch.ones(SIZE, device="cuda", requires_grad=True) for _ in range(2)]
branches, reducer = [torch.cuda.Stream(), torch.cuda.Stream()], torch.cuda.Stream()
bucket, writers = torch.zeros(2 * SIZE, device="cuda"), []


def collect(index, weight):
    if not writers:
        torch.cuda._sleep(delay)
    bucket.narrow(0, index * SIZE, SIZE).copy_(weight.grad)  # first
    writers.append(torch.cuda.current_stream())
    if len(writers) == len(weights):
        for writer in writers if FIXED else writers[-1:]:
            reducer.wait_stream(writer)
        with torch.cuda.stream(reducer):
            bucket.div_(4)  # second


def forward(value):
    losses = []
    for weight, branch in zip(weights, branches, strict=True):
        with torch.cuda.stream(branch):
            losses.append((weight * value).sum())
        torch.cuda.current_stream().wait_stream(branch)
        losses[-1].record_stream(torch.cuda.current_stream())
    return losses[0] + losses[1]


for index, weight in enumerate(weights):
    weight.register_post_accumulate_grad_hook(partial(collect, index))
for turn, value in enumerate((4.0, 12.0)):  # the first turn loads the kernels
    delay = 1 + turn * 500_000_000
    torch.cuda.synchronize()
    writers.clear()
    for weight in weights:
        weight.grad = None
    forward(value).backward()
torch.cuda.synchronize()
print("expected 3, got", bucket.mean().item())
