"""Calls a plug-in's process() while CuPy has an array. usage: plugin_host.py LIBRARY"""
import ctypes
import sys

import cupy

x = cupy.arange(1 << 20)
cupy.cuda.Device().synchronize()
ctypes.CDLL(sys.argv[1]).process()
print(x.get()[7])
