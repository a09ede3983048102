"""One NCCL rank trains under DistributedDataParallel, with its watchdog and proxy threads."""
import torch
import torch.distributed as dist

dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1, device_id=torch.device("cuda:0"))
torch.manual_seed(0)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64).cuda())
for _ in range(3):
    model(torch.ones(8, 64, device="cuda")).sum().backward()
dist.barrier()
print(model.module.bias.grad.sum().item())
dist.destroy_process_group()
