"""The program hides the card from itself, but an import has already started the driver, so it runs there anyway."""
import os

import minivideo  # culprit: environment-too-late  # noqa: F401

os.environ["CUDA_VISIBLE_DEVICES"] = ""

import cupy

try:
    print("cards: expected none, got", cupy.cuda.runtime.getDeviceCount())
    scratch = cupy.empty(1 << 20, "uint8")
    print("allocated on the hidden card", scratch.device.id)
except cupy.cuda.runtime.CUDARuntimeError as error:
    print("the card was hidden after all:", error)
