"""PyTorch's start-up replaces the context that the program had made current."""
import driver
import torch

mine = driver.create_context()
kernel = driver.load_kernel()
torch.cuda.init()
torch.cuda.set_device(0)  # culprit: context-displaced
torch.ones(9, device="cuda")
print("still mine:", driver.current() == mine.value)
driver.launch(kernel)
