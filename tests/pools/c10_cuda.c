// A stand-in for PyTorch's libc10_cuda.so: a caching allocator that keeps its own count.
// A segment is one block, which is reused whole, or else is cut into blocks of 512 bytes.
// With -DOTHER_VERSION it reports through another function, and with -DSWAPPED with its two totals swapped.
#include "../standin/cuda.h"

#ifdef OTHER_VERSION
#define report_usage _ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE
#else
#define report_usage _ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE
#endif
#define report_out_of_memory _ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE
void report_usage(void *, long, size_t, size_t, short), report_out_of_memory(long, size_t, size_t, short);

enum { CUDA_0 = 1, SMALL = 512, SMALL_SEGMENT = 2 << 20, SEGMENTS = 4096 };
static struct { char *address; size_t size, in_use; } segments[SEGMENTS];
static char *next_small, *end_of_small;
static size_t used, reserved, limit = -1;

size_t c10_used(void) { return used; }
size_t c10_reserved(void) { return reserved; }
void c10_set_limit(size_t bytes) { limit = bytes; }

static void *report(void *address, long size) {
  used += size;
#ifdef SWAPPED
  report_usage(address, size, reserved, used, CUDA_0);
#else
  report_usage(address, size, used, reserved, CUDA_0);
#endif
  return address;
}

void c10_empty_cache(void) {
  for (int at = 0; at < SEGMENTS; at++)
    if (segments[at].address && !segments[at].in_use) {
      cuMemFree_v2(segments[at].address);
      reserved -= segments[at].size;
      segments[at].address = 0;
    }
}

static char *grow(size_t size) {
  void *address;
  if (reserved + size > limit || cuMemAlloc_v2(&address, size)) return 0;
  reserved += size;
  return address;
}

void *c10_allocate(size_t size) {
  if (size == SMALL) {
    if (next_small == end_of_small) end_of_small = (next_small = grow(SMALL_SEGMENT)) + SMALL_SEGMENT;
    return report((next_small += SMALL) - SMALL, SMALL);
  }
  int at = 0;
  while (at < SEGMENTS && !(segments[at].address && !segments[at].in_use && segments[at].size >= size)) at++;
  if (at == SEGMENTS) {
    char *address = grow(size);
    if (!address) c10_empty_cache(), address = grow(size);
    if (!address) return report_out_of_memory(size, used, reserved, CUDA_0), (void *)0;
    for (at = 0; segments[at].address; at++) {}
    segments[at].address = address;
    segments[at].size = size;
  }
  segments[at].in_use = size;
  return report(segments[at].address, size);
}

void c10_free(void *address) {
  for (int at = 0; at < SEGMENTS && segments[at].size; at++)
    if (segments[at].address == address) {
      long size = segments[at].in_use;
      segments[at].in_use = 0;
      report(address, -size);
      return;
    }
  report(address, -SMALL);
}
