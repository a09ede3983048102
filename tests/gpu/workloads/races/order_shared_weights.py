"""Four threads, each on its own stream, read one model's weights at once."""
from concurrent.futures import ThreadPoolExecutor

import torch

layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 2).cuda().half().eval()
torch.cuda.synchronize()


def serve(_):
    with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
        return [model(torch.randn(8, 64, 256, device="cuda").half()).isfinite().all().item() for _ in range(3)]


print("finite:", all(map(all, ThreadPoolExecutor(4).map(serve, range(4)))))
