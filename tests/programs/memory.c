// What takes memory, and what runs out of it.
// usage: memory random SEED CALLS | NAME. The line to blame ends with "culprit NAME".
#include "cuda.h"
#include <string.h>
#include <unistd.h>

#define MIB (1ull << 20)
#define GIB (1ull << 30)
enum { SLOTS = 48 };

static void *context, *buffer;

static void await_line(void) {
  puts("ready"), fflush(stdout);
  for (int letter; (letter = getchar()) != '\n' && letter != EOF;) {}
}

static size_t random_size(void) { return 1 + random() % (random() % 4 ? 3 * MIB : 200 * MIB); }

// Any call may fail. At the end it prints the stand-in's own count for each GPU: as asked for, and in blocks.
static int random_calls(int seed, long calls) {
  void *plain[SLOTS] = {0}, *pooled[SLOTS] = {0}, *handles[SLOTS] = {0}, *created = NULL, *own_pool = NULL, *pool;
  int device = 0, mapped[SLOTS] = {0};
  srandom(seed);
  await_line();
  while (calls--) {
    int at = random() % SLOTS;
    size_t pitch;
    uint64_t threshold = random() % 2 ? -1ull : random_size();
    Properties here = {.location = 1, .device = device};
    switch (random() % 16) {
      case 0: case 1: if (!plain[at]) cuMemAlloc_v2(&plain[at], random_size()); break;
      case 2: if (!plain[at]) cuMemAllocPitch_v2(&plain[at], &pitch, 1 + random() % 5000, 1 + random() % 500, 4); break;
      case 3: case 4: cuMemFree_v2(plain[at]), plain[at] = NULL; break;
      case 5: if (!pooled[at]) cuMemAllocAsync(&pooled[at], random_size(), NULL); break;
      case 6: if (!pooled[at] && own_pool) cuMemAllocFromPoolAsync(&pooled[at], random_size(), own_pool, NULL); break;
      case 7: case 8: if (!cuMemFreeAsync(pooled[at], NULL)) pooled[at] = NULL; break;
      case 9: if (!handles[at]) cuMemCreate(&handles[at], 2 * MIB * (1 + random() % 8), &here, 0); break;
      case 10: if (handles[at] && !mapped[at]) mapped[at] = !cuMemMap((1ull << 40) + at * 16 * MIB, 16 * MIB, 0, handles[at], 0); break;
      case 11: if (handles[at] && !cuMemRelease(handles[at])) handles[at] = NULL; break;
      case 12: cuMemUnmap((1ull << 40) + at / 2 * 32 * MIB, 32 * MIB), mapped[at & ~1] = mapped[at | 1] = 0; break;
      case 13: cuCtxSynchronize(); break;
      case 14: cuDeviceGetMemPool(&pool, device), at % 2 ? cuMemPoolTrimTo(pool, random_size()) : cuMemPoolSetAttribute(pool, 4, &threshold); break;
      default:
        if (at == 0) cuDevicePrimaryCtxReset_v2(random() % 2);
        if (at == 1 && created) cuCtxDestroy_v2(created), created = NULL;
        if (at == 2 && own_pool) cuMemPoolDestroy(own_pool), own_pool = NULL;
        if (at == 3 && !own_pool) cuMemPoolCreate(&own_pool, &here);
        if (at < 8) cuDevicePrimaryCtxRetain(&context, device = random() % 2), cuCtxSetCurrent(context);
        if (at == 8 && !created) cuCtxCreate_v2(&created, 0, device), cuCtxPopCurrent_v2(NULL), cuCtxSetCurrent(created);
    }
  }
  await_line();
  for (device = 0; device < 2; device++) printf("%lu %lu ", standin_memory(device, 0), standin_memory(device, 1));
  return 0;
}

static int hog(void) {
  cuMemAlloc_v2(&buffer, 70 * GIB);  // culprit hog
  await_line();
  return 0;
}

static int victim(void) { return cuMemAlloc_v2(&buffer, 20 * GIB); }

static int cleaned_up(void) {
  void *held;
  cuMemAlloc_v2(&buffer, GIB);
  cuMemAlloc_v2(&held, 70 * GIB);  // culprit cleaned-up
  int code = cuMemAlloc_v2(&buffer, 20 * GIB);
  cuMemFree_v2(held);
  return code;
}

static int handled_badly(void) {
  cuMemAlloc_v2(&buffer, 70 * GIB);  // culprit handled-badly
  int code = cuMemAlloc_v2(&buffer, 20 * GIB);
  cuMemAlloc_v2(&buffer, 512);
  return code;
}

static int too_large(void) { return cuMemAlloc_v2(&buffer, 100 * GIB); }  // culprit too-large

static int flushes(void) {
  for (int turn = 0; turn < 100; turn++) {
    void *cache;
    cuMemAlloc_v2(&cache, 70 * GIB);
    if (cuMemAlloc_v2(&buffer, 20 * GIB)) cuMemFree_v2(cache), cuMemAlloc_v2(&buffer, 20 * GIB);
    cuMemFree_v2(buffer);
  }
  return 0;
}

static int halves(void) {
  cuMemAlloc_v2(&buffer, 70 * GIB);
  for (size_t size = 64 * GIB; cuMemAlloc_v2(&buffer, size); size /= 2) {}
  return 0;
}

static int trimmed(void) {
  void *pool;
  cuDeviceGetMemPool(&pool, 0), cuMemPoolSetAttribute(pool, 4, &(uint64_t){-1ull});
  cuMemAllocAsync(&buffer, 70 * GIB, NULL), cuMemFreeAsync(buffer, NULL), cuCtxSynchronize();
  return cuMemAlloc_v2(&buffer, 20 * GIB);
}

static int late_failure(void) { return flushes(), cleaned_up(); }

static int grows(void) {
  for (int turn = 0; turn < 45; turn++) cuMemAlloc_v2(&buffer, 4 * MIB), usleep(100000);  // culprit grows
  return 0;
}

static int costs(void) {
  await_line();
  cuCtxSetLimit(0, 16384);
  cuMemAlloc_v2(&buffer, 100), cuMemAllocHost_v2(&buffer, 5 * MIB);
  await_line();
  return 0;
}

static const struct { const char *name; int (*run)(void); } cases[] = {
    {"hog", hog}, {"victim", victim}, {"cleaned-up", cleaned_up}, {"handled-badly", handled_badly}, {"too-large", too_large},
    {"flushes", flushes}, {"halves", halves}, {"trimmed", trimmed}, {"late-failure", late_failure}, {"costs", costs}, {"grows", grows}, {NULL}};

int main(int count, char **arguments) {
  cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
  if (count == 4) return random_calls(atoi(arguments[2]), atol(arguments[3]));
  for (int at = 0; cases[at].name; at++)
    if (!strcmp(cases[at].name, arguments[1])) return cases[at].run();
  return 64;
}
