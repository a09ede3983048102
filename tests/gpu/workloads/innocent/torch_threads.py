"""Many short-lived threads multiply matrices, each on a stream of its own."""
import threading

import torch

x = torch.ones(64, 64, device="cuda")
torch.cuda.synchronize()
sums = []


def work():
    with torch.cuda.stream(torch.cuda.Stream()):
        sums.append((x @ x).sum().item())


for _ in range(24):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
print(sum(sums))
