"""A data loader's thread pins the next batch while a graph is captured. After LibreYOLO/libreyolo#681."""
import threading
import time

import torch


class Batches(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        time.sleep(index)
        return torch.ones(1 << (10 + 10 * index))


x = torch.ones(8, device="cuda") * 2
loader = iter(torch.utils.data.DataLoader(Batches(), num_workers=1, pin_memory=True))
next(loader)
with torch.cuda.graph(torch.cuda.CUDAGraph()):  # made: capture-broken
    threading.Event().wait(2)
    y = x * 2
