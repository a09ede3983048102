"""A spawned worker closes Numba between two tasks, under CuPy's cached array."""
import multiprocessing


def work():
    import cupy
    from numba import cuda

    cached = cupy.arange(64)
    cuda.to_device(cached.get())
    cuda.close()  # culprit: reset-under-owner
    try:
        cached.get()
    except RuntimeError:
        print("cupy failed")


if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=work)
    child.start()
    child.join()
