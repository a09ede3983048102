"""CuPy imports more modules after `cupy.cuda`, and before it sets its pool."""
