"""Numba is the only owner, so its close() harms nobody."""
import numpy
from numba import cuda

print(cuda.to_device(numpy.ones(9)).copy_to_host().sum())
cuda.close()
