"""A daemon thread has used the GPU, and still has its context current when the program ends."""
import subprocess
import threading

import torch

done = threading.Event()


def monitor():
    torch.cuda.mem_get_info()
    torch.ones(4, device="cuda").sum().item()
    done.set()
    threading.Event().wait()


threading.Thread(target=monitor, daemon=True).start()
done.wait()
print(subprocess.run(["echo", "child"], capture_output=True, text=True, check=True).stdout)
