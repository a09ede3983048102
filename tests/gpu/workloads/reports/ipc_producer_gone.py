"""A worker sends a CUDA tensor and exits, and only then does its parent open the tensor's IPC handle."""
import faulthandler

import torch
import torch.multiprocessing


def work(results):
    scores = torch.full((4,), 5.0, device="cuda")
    results.put(scores)  # culprit: stale-handle
    torch.cuda.synchronize()


if __name__ == "__main__":
    faulthandler.dump_traceback_later(25, exit=True)
    spawn = torch.multiprocessing.get_context("spawn")
    results = spawn.SimpleQueue()
    worker = spawn.Process(target=work, args=(results,))
    worker.start()
    worker.join()
    print("the worker ended with", worker.exitcode)
    try:
        print("expected four fives, got", results.get().cpu().tolist())
    except RuntimeError as error:
        print("parent:", str(error).splitlines()[0])
