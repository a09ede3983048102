"""One pinned buffer is downloaded into and uploaded from, so its bytes change while uploads are queued, in order."""
import time

import torch

state, staging = torch.zeros(1 << 18, device="cuda"), torch.zeros(1 << 18, pin_memory=True)
main, down, up = torch.cuda.current_stream(), torch.cuda.Stream(), torch.cuda.Stream()
for turn in range(9):
    torch.cuda._sleep(50_000_000)
    state.add_(1)
    down.wait_stream(main)
    with torch.cuda.stream(down):
        staging.copy_(state, non_blocking=True)
    if turn % 3 == 2:  # the host takes a turn, once a query says that the download is done
        arrived = down.record_event()
        while not arrived.query():
            time.sleep(0.001)
        staging.add_(10)
    up.wait_stream(down)
    with torch.cuda.stream(up):
        state.copy_(staging, non_blocking=True)
    main.wait_stream(up)
print("expected 39, got", state[0].item())
