// A stand-in libnvidia-ml.so.1 with NVML's known pitfalls. GPU 0 is ordinary, but has an MPS client and
// a process with no memory figure. GPU 1 supports no single reading, GPU 2 is lost, and GPU 3 hangs.
// STANDIN_NVML_INIT makes starting it fail with that code.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, GPU_IS_LOST = 15 };
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { unsigned pid; unsigned long long bytes; unsigned instances[2]; } Process;

int nvmlInit_v2(void) { return getenv("STANDIN_NVML_INIT") ? atoi(getenv("STANDIN_NVML_INIT")) : 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 4; return 0; }
int nvmlDeviceGetName(long device, char *name, unsigned size) { snprintf(name, size, "Stand-in GPU"); return 0; }
int nvmlDeviceGetUUID(long device, char *uuid, unsigned size) { snprintf(uuid, size, "GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a%ld", device - 1); return 0; }
int nvmlDeviceGetUtilizationRates(long device, unsigned *rates) { rates[0] = 37; return device == 1 ? 0 : NOT_SUPPORTED; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) {
  if (index == 3) sleep(600);
  *device = index + 1;
  return index == 2 ? GPU_IS_LOST : 0;
}

int nvmlDeviceGetMemoryInfo_v2(long device, Memory *memory) {
  *memory = (Memory){memory->version, 80ull << 30, 616 << 20, (77ull << 30) - (616 << 20), 3ull << 30};
  return device == 1 ? 0 : NOT_SUPPORTED;
}

static int list(long device, unsigned *count, Process *processes, Process one) {
  if (device != 1) return NOT_SUPPORTED;
  if (*count) *processes = one;
  int code = *count ? 0 : INSUFFICIENT_SIZE;
  *count = 1;
  return code;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned *count, Process *processes) { return list(device, count, processes, (Process){4190001, -1ull}); }
int nvmlDeviceGetMPSComputeRunningProcesses_v3(long device, unsigned *count, Process *processes) { return list(device, count, processes, (Process){4190002, 2ull << 30}); }
