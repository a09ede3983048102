"""A program asks whether there is a GPU, and only then chooses one. After abetlen/llama-cpp-python#1308."""
import os

import torch

if torch.cuda.is_available():  # culprit: environment-too-late
    os.environ["CUDA_VISIBLE_DEVICES"] = "0,1"
    print(torch.ones(8, device="cuda").sum().item())
