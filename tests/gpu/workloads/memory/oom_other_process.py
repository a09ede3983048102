"""A process that nobody watches holds the card."""
import subprocess
import sys

import torch

HOG = "import cupy; held = cupy.empty(cupy.cuda.Device().mem_info[0] - (10 << 30), 'uint8'); print(flush=True); input()"
clean = ["env", "-u", "CUDA_INJECTION64_PATH", "-u", "LD_AUDIT"]
with subprocess.Popen([*clean, sys.executable, "-c", HOG], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hog:
    hog.stdout.readline()
    print("the other process:", hog.pid, flush=True)
    try:
        torch.empty(20 << 30, dtype=torch.uint8, device="cuda")  # victim: out-of-memory
    finally:
        hog.stdin.write(b"\n")
