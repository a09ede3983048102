"""Under torchrun: rank 1 waits for the GPU for eight seconds, and the others wait for it."""
import os
import sys
import threading

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
x = torch.ones(8, device="cuda")
x.sum().item()
torch.cuda._sleep(1)
dist.barrier()
if dist.get_rank() == 1:
    threading.Timer(2, lambda: print(os.getppid(), flush=True)).start()
    torch.cuda._sleep(16_000_000_000)  # blocks
    torch.cuda.synchronize()  # waits
dist.barrier()  # elsewhere
print("done", file=sys.stderr)
dist.destroy_process_group()
