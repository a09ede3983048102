"""A finaliser frees a buffer during a capture. usage: finalisers.py collector|finaliser|thread|plain"""
import ctypes as C
import gc
import sys
import threading

import driver


class Buffer:
    def __init__(self):
        self.address = driver.allocate(64)

    def __del__(self):
        driver.cu.cuMemFree_v2(self.address)


gc.disable()
driver.create_context()
stream, kept = driver.make(driver.cu.cuStreamCreate, 1), [Buffer()]
kept.append(kept)
driver.cu.cuStreamBeginCapture_v2(stream, 0)
if sys.argv[1] == "collector":
    del kept
    gc.collect()
elif sys.argv[1] == "finaliser":
    kept.clear()
elif sys.argv[1] == "thread":
    thread = threading.Thread(target=driver.cu.cuMemFree_v2, args=[kept[0].address])
    thread.start()
    thread.join()
else:
    driver.cu.cuMemFree_v2(kept[0].address)
driver.cu.cuStreamEndCapture(stream, C.byref(C.c_void_p()))
