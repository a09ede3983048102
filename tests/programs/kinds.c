// Each kind of fault, and its nearly identical healthy twin.
// usage: kinds list | NAME faulty|healthy. The line to blame ends with "culprit NAME".
#include "cuda.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int framework_select(int), framework_start(void), framework_read(void), framework_run(void), framework_grow(void), framework_queue(void *);

static int faulty;
static void *context, *buffer;

static void on_thread(void *(*work)(void *)) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}

static void *close_device(void *unused) {
  cuDevicePrimaryCtxRetain(&context, 0);
  cuDevicePrimaryCtxRelease_v2(0);
  if (faulty) cuDevicePrimaryCtxReset_v2(0);  // culprit reset, culprit silent-reset, culprit unused-reset
  return NULL;
}

static int reset(void) { framework_start(), on_thread(close_device); return framework_read(); }
static int silent_reset(void) { framework_start(), close_device(NULL); return framework_grow(); }
static int unused_reset(void) { framework_start(), close_device(NULL); return 0; }

static int destroy(void) {
  cuCtxCreate_v2(&context, 0, 0);
  if (!faulty) cuCtxPopCurrent_v2(NULL);
  framework_start();
  cuCtxDestroy_v2(context);  // culprit destroy
  framework_select(0);
  return framework_read();
}

static int out_of_memory(void) {
  framework_select(0);
  cuMemAlloc_v2(&buffer, faulty ? (80ull << 30) - (600 << 20) : 1 << 30);  // culprit out-of-memory
  return cuMemAlloc_v2(&context, 1 << 30);
}

static int dead_stream(void) {
  void *stream;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuStreamCreate(&stream, 0);
  if (faulty) cuDevicePrimaryCtxReset_v2(0);  // culprit dead-stream
  return cuStreamSynchronize(stream);
}

static int foreign(void) {
  cuCtxCreate_v4(&context, NULL, 0, 0);  // culprit foreign
  if (!faulty) cuCtxPopCurrent_v2(NULL);
  return framework_start();
}

static int displace(void) {
  cuCtxCreate_v2(&context, 0, 0);
  cuEventCreate(&buffer, 0);
  framework_select(0);  // culprit displace
  if (!faulty) cuCtxSetCurrent(context);
  return cuEventRecord(buffer, NULL);
}

static int detach(void) {
  cuCtxCreate_v2(&context, 0, 0);
  framework_select(0);  // culprit detach
  if (!faulty) cuCtxPushCurrent_v2(context);
  return cuCtxDetach(context);
}

static void *run_in_own_context(void *unused) {
  if (faulty) cuCtxCreate_v2(&context, 0, 0);  // culprit worker-context
  if (!faulty) framework_select(0);
  return (void *)(long)framework_run();
}

static int worker_context(void) { framework_start(), on_thread(run_in_own_context); return 0; }

static int stranded_kernel(void) {
  cuCtxCreate_v2(&context, 0, 0);  // culprit stranded-kernel
  if (!faulty) cuCtxPopCurrent_v2(NULL);
  framework_start();
  framework_select(0);
  return framework_run();
}

static int odd_stream(void) {
  void *stream;
  cudaSetDevice(0);
  cuCtxCreate_v2(&context, 0, 0);  // culprit odd-stream
  if (!faulty) cuCtxPopCurrent_v2(NULL);
  cuStreamCreate(&stream, 0);
  if (faulty) cuCtxPopCurrent_v2(NULL);
  cuEventCreate(&buffer, 0);
  return cuEventRecord(buffer, stream);
}

static void *run_inside_push(void *unused) {
  framework_select(0);
  if (!faulty) framework_run();
  cuCtxPushCurrent_v2(context);  // culprit ended-push
  if (faulty) framework_run();
  return (void *)(long)cuCtxPopCurrent_v2(NULL);
}

static int ended_push(void) { framework_start(), cuCtxCreate_v2(&context, 0, 0), cuCtxPopCurrent_v2(NULL), on_thread(run_inside_push); return 0; }

static int green_stream(void) {
  void *stream, *green;
  cudaSetDevice(1), cuGreenCtxCreate(&green, NULL, 1, 0), cuEventCreate(&buffer, 0);
  cuCtxPopCurrent_v2(NULL), cuGreenCtxStreamCreate(&stream, green, 1, 0), cudaSetDevice(1);
  if (faulty) cuGreenCtxDestroy(green);  // culprit green-stream
  return cuEventRecord(buffer, stream);
}

// The twin follows the advice for wrong-device, and saves the context instead of the device.
static void *visit_other_gpu(void *unused) {
  void *found;
  cuCtxGetCurrent(&found), cudaSetDevice(1), cudaMalloc(&buffer, 64);
  return (void *)(long)(faulty ? cudaSetDevice(0) : cuCtxSetCurrent(found));  // culprit fresh-thread
}

static int fresh_thread(void) { framework_select(1), framework_start(), on_thread(visit_other_gpu); return 0; }

static int wrong_device(void) {
  framework_select(1);
  framework_start();
  cudaSetDevice(0);  // culprit wrong-device
  cudaMalloc(&buffer, 64);
  if (!faulty) cudaSetDevice(1);
  return framework_run();
}

static int stray(void) {
  cudaSetDevice(faulty ? 0 : 1);  // culprit stray
  framework_select(1);
  return framework_start();
}

static void *allocate(void *unused) {
  int device;
  if (cuCtxGetDevice(&device) && !faulty) cuCtxSetCurrent(context);
  return (void *)(long)cuMemAlloc_v2(&buffer, 64);  // culprit no-context
}

static int no_context(void) { cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context), on_thread(allocate); return !buffer; }

static int retry(void) {
  cuDevicePrimaryCtxRetain(&context, 0);
  int code = cuMemAlloc_v2(&buffer, 64);  // culprit retry
  return faulty ? code : cuCtxSetCurrent(context) ?: cuMemAlloc_v2(&buffer, 64);
}

static void frame_a(void) { cuCtxPushCurrent_v2(context), cuCtxPopCurrent_v2(NULL); }
static void enter(void) { cuCtxPushCurrent_v2(context); }

static int unbalanced(void) {
  framework_start();
  cuCtxCreate_v2(&context, 0, 0);
  cuCtxPopCurrent_v2(NULL);
  for (int frame = 0; frame < 100; frame++) frame_a(), enter(), cuCtxPopCurrent_v2(NULL);
  enter();  // culprit unbalanced
  if (!faulty) cuCtxPopCurrent_v2(NULL);
  return 0;
}

static int foreign_pop(void) {
  framework_start();
  if (!faulty) cuCtxGetCurrent(&context), cuCtxPushCurrent_v2(context);
  cuCtxPopCurrent_v2(NULL);  // culprit foreign-pop
  return framework_run();
}

static int leak(void) {
  for (int request = 0; request < 4; request++) {
    cuCtxCreate_v2(&context, 0, 0);  // culprit leak
    faulty ? cuCtxPopCurrent_v2(NULL) : cuCtxDestroy_v2(context);
  }
  return 0;
}

static int reference_leak(void) {
  for (int request = 0; request < 9; request++) {
    cuDevicePrimaryCtxRetain(&context, 0);  // culprit reference-leak
    if (!faulty) cuDevicePrimaryCtxRelease_v2(0);
  }
  return 0;
}

static int flags(void) {
  if (faulty) framework_start();
  cuDevicePrimaryCtxSetFlags_v2(0, 4);  // culprit flags
  return framework_start();
}

static int forks(void) {
  framework_start();
  if (!fork()) _exit(faulty ? framework_grow() : 0);  // culprit fork
  int status;
  wait(&status);
  return WEXITSTATUS(status);
}

static int sticky(void) {
  framework_start();
  framework_run();
  launch(load(faulty ? "fault" : "nop"));  // culprit sticky
  return cuCtxSynchronize();
}

// A good sync on one GPU says nothing about a launch on another.
static int other_sync(void) {
  cudaSetDevice(1), launch(load(faulty ? "fault" : "nop"));  // culprit other-sync
  framework_select(0), framework_start(), framework_run();
  cudaSetDevice(1);
  return cuCtxSynchronize();
}

static int over_release(void) {
  framework_start();
  if (!faulty) cuDevicePrimaryCtxRetain(&context, 0);
  cuDevicePrimaryCtxRelease_v2(0);  // culprit over-release
  return framework_read();
}

// Each hands the driver a dead handle inside a structure, where only the right offset finds it.
static int after_reset(int (*use)(void *)) {
  cudaMalloc(&buffer, 64);
  if (faulty) cuDevicePrimaryCtxReset_v2(0);  // culprit copy-2d, culprit copy-3d, culprit free-async
  cudaSetDevice(0);
  return use(buffer);
}

static int copy_from(void *memory) { return cuMemcpy2D_v2(&(Copy2D){.source.device = memory}); }
static int copy_to(void *memory) { return cuMemcpy3D_v2(&(Copy3D){.target.device = memory}); }
static int free_later(void *memory) { return cuMemFreeAsync(memory, NULL); }
static int copy_2d(void) { return after_reset(copy_from); }
static int copy_3d(void) { return after_reset(copy_to); }
static int free_async(void) { return after_reset(free_later); }

static int on_dead_stream(int (*use)(void *)) {
  void *stream;
  cudaSetDevice(0), cuStreamCreate(&stream, 0);
  if (faulty) cuDevicePrimaryCtxReset_v2(0);  // culprit launch-ex, culprit graph-launch
  cudaSetDevice(0);
  return use(stream);
}

static int launch_on(void *stream) { return cuLaunchKernelEx(&(LaunchConfig){.stream = stream}, load("nop"), NULL, NULL); }
static int replay_on(void *stream) { return cuGraphLaunch(&buffer, stream); }
static int launch_ex(void) { return on_dead_stream(launch_on); }
static int graph_launch(void) { return on_dead_stream(replay_on); }

static void free_by_driver(void) { printf("%d\n", cuMemFree_v2(buffer)); }  // culprit late-driver
static void free_by_runtime(void) { printf("%d\n", cudaFree(buffer)); }  // culprit late-runtime
static void start_at_exit(void) { cuInit(0); }  // culprit late-start

static int late(void (*handler)(void)) {
  if (faulty) atexit(handler);
  cudaMalloc(&buffer, 64);
  return faulty ? 0 : atexit(handler);
}

static int late_driver(void) { return late(free_by_driver); }
static int late_runtime(void) { return late(free_by_runtime); }
static int late_start(void) { return (faulty ? 0 : cuInit(0)) ?: atexit(start_at_exit); }

#include "captures.h"
#include "handles.h"

static const struct { const char *name; int (*run)(void); const char *kind, *level, *culprit; } cases[] = {
    {"reset", reset, "reset-under-owner", "broken", "kinds"},
    {"silent-reset", silent_reset, "reset-under-owner", "broken", "kinds"},
    {"unused-reset", unused_reset, "reset-under-owner", "hazard", "kinds"},
    {"dead-stream", dead_stream, "reset-under-owner", "broken", "kinds"},
    {"destroy", destroy, "destroyed-under-owner", "broken", "kinds"},
    {"foreign", foreign, "foreign-context", "hazard", "kinds"},
    {"displace", displace, "context-displaced", "broken", "libframework.so"},
    {"detach", detach, "context-displaced", "broken", "libframework.so"},
    {"wrong-device", wrong_device, "wrong-device", "broken", "kinds"},
    {"stray", stray, "stray-context", "hazard", "kinds"},
    {"no-context", no_context, "no-current-context", "broken", "kinds"},
    {"retry", retry, "no-current-context", "broken", "kinds"},
    {"unbalanced", unbalanced, "unbalanced-stack", "hazard", "kinds"},
    {"foreign-pop", foreign_pop, "unbalanced-stack", "broken", "kinds"},
    {"leak", leak, "context-leak", "hazard", "kinds"},
    {"reference-leak", reference_leak, "context-leak", "hazard", "kinds"},
    {"out-of-memory", out_of_memory, "out-of-memory", "broken", "kinds"},
    {"flags", flags, "flags-changed", "hazard", "kinds"},
    {"fork", forks, "fork-after-init", "broken", "kinds"},
    {"sticky", sticky, "sticky-error", "broken", "kinds"},
    {"over-release", over_release, "over-release", "broken", "kinds"},
    {"late-driver", late_driver, "late-teardown", "broken", "kinds"},
    {"late-runtime", late_runtime, "late-teardown", "broken", "kinds"},
    {"late-start", late_start, "late-teardown", "hazard", "kinds"},
    {"copy-2d", copy_2d, "reset-under-owner", "broken", "kinds"},
    {"copy-3d", copy_3d, "reset-under-owner", "broken", "kinds"},
    {"free-async", free_async, "reset-under-owner", "broken", "kinds"},
    {"launch-ex", launch_ex, "reset-under-owner", "broken", "kinds"},
    {"graph-launch", graph_launch, "reset-under-owner", "broken", "kinds"},
    {"worker-context", worker_context, "context-displaced", "broken", "kinds"},
    {"stranded-kernel", stranded_kernel, "context-displaced", "broken", "kinds"},
    {"odd-stream", odd_stream, "context-displaced", "broken", "kinds"},
    {"ended-push", ended_push, "context-displaced", "broken", "kinds"},
    {"green-stream", green_stream, "destroyed-under-owner", "broken", "kinds"},
    {"fresh-thread", fresh_thread, "stray-context", "hazard", "kinds"},
    {"other-sync", other_sync, "sticky-error", "broken", "kinds"},
    {"capture-thread", capture_thread, "capture-broken", "broken", "kinds"},
    {"capture-sync", capture_sync, "capture-broken", "broken", "kinds"},
    {"capture-default", capture_default, "capture-broken", "broken", "kinds"},
    {"capture-unjoined", capture_unjoined, "capture-broken", "broken", "kinds"},
    {"missed", missed, "missed-by-capture", "hazard", "libframework.so"},
    {"stale-buffer", stale_buffer, "stale-handle", "broken", "kinds"},
    {"stale-launch", stale_launch, "stale-handle", "broken", "kinds"},
    {"stale-free", stale_free, "stale-handle", "broken", "kinds"},
    {"stale-question", stale_question, "stale-handle", "broken", "kinds"},
    {"stale-event", stale_event, "stale-handle", "broken", "kinds"},
    {"stale-registration", stale_registration, "stale-handle", "broken", "kinds"},
    {"ipc-ended", ipc_ended, "stale-handle", "broken", "kinds"},
    {"ipc-freed", ipc_freed, "stale-handle", "broken", "kinds"},
    {"leftover", leftover, "leftover-error", "broken", "kinds"},
    {"leftover-later", leftover_later, "leftover-error", "broken", "kinds"},
    {"environment", environment, "environment-too-late", "hazard", "kinds"},
    {NULL}};

int main(int count, char **arguments) {
  if (count < 3) {
    for (int at = 0; cases[at].name; at++) printf("%s %s %s %s\n", cases[at].name, cases[at].kind, cases[at].level, cases[at].culprit);
    return 0;
  }
  faulty = !strcmp(arguments[2], "faulty");
  if (strncmp(arguments[1], "late", 4) && strncmp(arguments[1], "ipc", 3) && strcmp(arguments[1], "environment")) cuInit(0);
  for (int at = 0; cases[at].name; at++)
    if (!strcmp(cases[at].name, arguments[1])) return printf("%d\n", cases[at].run()) < 0;
  return 64;
}
