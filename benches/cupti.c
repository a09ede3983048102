// A baseline: the least that a CUPTI subscriber can do. Load it with CUDA_INJECTION64_PATH.
#include <stdint.h>

int cuptiSubscribe(void **subscriber, void (*callback)(void *, int, uint32_t, const void *), void *data);
int cuptiEnableDomain(uint32_t enable, void *subscriber, int domain);

static void count(void *calls, int domain, uint32_t function, const void *details) { ++*(volatile long *)calls; }

int InitializeInjection(void) {
  static long calls;
  void *subscriber;
  enum { DRIVER_API = 1 };
  return !cuptiSubscribe(&subscriber, count, &calls) && !cuptiEnableDomain(1, subscriber, DRIVER_API);
}
