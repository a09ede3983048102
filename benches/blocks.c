// Keeps so many small blocks of the stand-in allocator alive while it replaces them, and prints its peak memory in KiB.
#include "cuda.h"
#include <sys/resource.h>

void *c10_allocate(size_t), c10_free(void *);

int main(int count, char **words) {
  void *primary;
  cuInit(0), cuDevicePrimaryCtxRetain(&primary, 0), cuCtxSetCurrent(primary);
  long live = atol(words[1]);
  void **blocks = malloc(live * sizeof *blocks);
  for (long at = 0; at < live; at++) blocks[at] = c10_allocate(512);
  for (long at = 0; at < 1000000; at++) c10_free(blocks[at]), blocks[at] = c10_allocate(512);
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%ld\n", usage.ru_maxrss);
}
