"""A coroutine's context manager closes Numba on the way out, under PyTorch. No exit handler runs."""
import asyncio
import contextlib
import os

import torch
from numba import cuda


@contextlib.asynccontextmanager
async def session():
    yield cuda.current_context()
    cuda.close()  # culprit: reset-under-owner


async def serve():
    x = torch.ones(8, device="cuda")
    torch.cuda.synchronize()
    async with session():
        await asyncio.sleep(0)
    with contextlib.suppress(RuntimeError):
        x.cpu()
    os._exit(3)


asyncio.run(serve())
