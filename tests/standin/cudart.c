// A stand-in libcudart: it retains each primary once, adopts whatever is current, and after its own
// exit handler answers "driver shutting down" without calling the driver.
#include "cuda.h"
#include <stdlib.h>

static void *held[8];
static int started, unloading;

static void unload(void) { unloading = 1; }

static int start(void) {
  if (unloading) return 4;
  int code = cuInit(0);
  if (!started++) atexit(unload);
  return code;
}

static int hold(int device) {
  unsigned flags;
  int active, code = cuDevicePrimaryCtxGetState(device, &flags, &active);
  if (code || (held[device] && active)) return code;
  if (held[device]) cuDevicePrimaryCtxRelease(device);
  return cuDevicePrimaryCtxRetain(&held[device], device);
}

int cudaSetDevice(int device) { return start() ?: hold(device) ?: cuCtxSetCurrent(held[device]); }

static int bind(void) {
  void *current = NULL;
  int code = start() ?: cuCtxGetCurrent(&current);
  return code ?: !current ? cudaSetDevice(0) : current == held[0] ? hold(0) : 0;
}

static __thread int last_error;
static int keep(int code) { return code ? last_error = code : 0; }

int cudaGetLastError(void) { int code = last_error; last_error = 0; return code; }
int cudaPeekAtLastError(void) { return last_error; }
const char *cudaGetErrorString(int code) { return code ? "an error" : "no error"; }
int cudaHostRegister(void *host, size_t size, unsigned flags) { return keep(bind() ?: cuMemHostRegister_v2(host, size, flags)); }
int cudaMalloc(void **buffer, size_t size) { return keep(bind() ?: cuMemAlloc_v2(buffer, size)); }
int cudaFree(void *buffer) { return keep(bind() ?: cuMemFree_v2(buffer)); }
