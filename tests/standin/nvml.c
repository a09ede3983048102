// A stand-in libnvidia-ml.so.1 with NVML's known pitfalls. GPU 0 is ordinary, but has an MPS client and
// a process with no memory figure. GPU 1 supports no single reading, GPU 2 is lost, GPU 3 hangs, and GPU 4 is
// divided by MIG. STANDIN_NVML_GPUS says how many there are. STANDIN_NVML_INIT makes starting it fail
// with that code. STANDIN_NVML_DRIVER gives the driver's version. STANDIN_NVML_SWAP numbers the first two
// the other way round from CUDA. With STANDIN_CARD, GPU 0 lists the stand-in driver's processes instead.
#include "cuda.h"
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NO_PERMISSION, NOT_FOUND = 6, INSUFFICIENT_SIZE, FUNCTION_NOT_FOUND = 13, GPU_IS_LOST = 15 };
enum { ORDINARY = 1, DIVIDED = 5, INSTANCE = 100 };
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;
typedef struct { unsigned pid; unsigned long long bytes; unsigned instances[2]; } Process;

static const char *driver(void) { return getenv("STANDIN_NVML_DRIVER") ?: "580.178.04"; }
static int readable(long device) { return device == ORDINARY || device >= INSTANCE ? 0 : device == DIVIDED ? NO_PERMISSION : NOT_SUPPORTED; }

int nvmlInit_v2(void) { return getenv("STANDIN_NVML_INIT") ? atoi(getenv("STANDIN_NVML_INIT")) : 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *version, unsigned size) { snprintf(version, size, "%s", driver()); return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = getenv("STANDIN_NVML_GPUS") ? atoi(getenv("STANDIN_NVML_GPUS")) : 2; return 0; }
int nvmlDeviceGetName(long device, char *name, unsigned size) { snprintf(name, size, "Stand-in GPU"); return 0; }
int nvmlDeviceGetUtilizationRates(long device, unsigned *rates) { rates[0] = 37; return device == ORDINARY ? 0 : NOT_SUPPORTED; }
int nvmlDeviceGetMaxMigDeviceCount(long device, unsigned *count) { *count = device == DIVIDED ? 7 : 0; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(long device, unsigned index, long *instance) { *instance = INSTANCE + index; return index % 4 ? NOT_FOUND : 0; }

int nvmlDeviceGetUUID(long device, char *uuid, unsigned size) {
  char byte[3];
  snprintf(byte, sizeof byte, "%02lx", 0xa0 + ((device - 1) ^ !!getenv("STANDIN_NVML_SWAP")));
  for (const char *form = "GPU-....-..-..-..-......"; *form; form++) uuid = *form == '.' ? stpcpy(uuid, byte) : stpcpy(uuid, (char[]){*form, 0});
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) {
  if (index == 3) sleep(600);
  *device = index + 1;
  return index == 2 ? GPU_IS_LOST : 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, long *device) {
  *device = ORDINARY;
  return strncmp(uuid, "GPU-a0", 6) ? NOT_FOUND : 0;
}

static int list_card(unsigned *count, Process *processes) {
  unsigned room = *count;
  DIR *card = opendir(getenv("STANDIN_CARD"));
  *count = 0;
  for (struct dirent *entry; (entry = readdir(card));) {
    Process process = {atoi(entry->d_name), bytes_on_card(entry->d_name)};
    if (!process.pid || !process.bytes || kill(process.pid, 0)) continue;
    if (*count < room) processes[*count] = process;
    ++*count;
  }
  closedir(card);
  return *count > room ? INSUFFICIENT_SIZE : 0;
}

int nvmlDeviceGetMemoryInfo(long device, unsigned long long *total_free_used) {
  memcpy(total_free_used, (unsigned long long[]){80ull << 30, 76ull << 30, 4ull << 30}, 24);
  return readable(device);
}

int nvmlDeviceGetMemoryInfo_v2(long device, Memory *memory) {
  if (atoi(driver()) < 510) return FUNCTION_NOT_FOUND;
  *memory = (Memory){memory->version, 80ull << 30, 616 << 20, (77ull << 30) - (616 << 20), 3ull << 30};
  if (device >= INSTANCE) *memory = (Memory){memory->version, 10ull << 30, 0, 9ull << 30, 1ull << 30};
  return readable(device);
}

static int list(long device, unsigned *count, Process *processes, Process one) {
  if (readable(device)) return readable(device);
  if (*count) *processes = one;
  int code = *count ? 0 : INSUFFICIENT_SIZE;
  *count = 1;
  return code;
}

int nvmlDeviceGetComputeRunningProcesses_v2(long device, unsigned *count, Process *processes) {
  if (device == ORDINARY && getenv("STANDIN_CARD")) return list_card(count, processes);
  return list(device, count, processes, device == ORDINARY ? (Process){4190001, -1ull} : (Process){4190000 + device, 1ull << 30});
}

static int has_third_lists(void) {
  // This driver would write past the end of the buffer.
  if (!strcmp(driver(), "535.86.10")) abort();
  return atoi(driver()) >= 510;
}

int nvmlDeviceGetComputeRunningProcesses_v3(long device, unsigned *count, Process *processes) {
  return has_third_lists() ? nvmlDeviceGetComputeRunningProcesses_v2(device, count, processes) : FUNCTION_NOT_FOUND;
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(long device, unsigned *count, Process *processes) {
  if (!has_third_lists() || device != ORDINARY || getenv("STANDIN_CARD")) return FUNCTION_NOT_FOUND;
  return list(device, count, processes, (Process){4190002, 2ull << 30});
}
