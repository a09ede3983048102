// It is linked into the stand-in driver, with `--wrap` for each of the three functions in which that driver waits.
#include "handshake.h"
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

int __real_sched_yield(void);
int __real_usleep(useconds_t);
int __real_pthread_mutex_lock(pthread_mutex_t *);

static __thread int will_wait;
static int waiters;
static pthread_mutex_t waiters_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t waiters_grew = PTHREAD_COND_INITIALIZER;

static void on_wait(void) {
  if (!will_wait) return;
  will_wait = 0;
  __real_pthread_mutex_lock(&waiters_lock);
  waiters++;
  pthread_cond_broadcast(&waiters_grew);
  pthread_mutex_unlock(&waiters_lock);
}

int __wrap_sched_yield(void) {
  on_wait();
  return __real_sched_yield();
}

int __wrap_usleep(useconds_t microseconds) {
  on_wait();
  return __real_usleep(microseconds);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
  if (pthread_mutex_trylock(mutex) == 0) return 0;
  on_wait();
  return __real_pthread_mutex_lock(mutex);
}

void standin_will_wait(void) { will_wait = 1; }

void standin_await_waiters(int count) {
  __real_pthread_mutex_lock(&waiters_lock);
  while (waiters < count) pthread_cond_wait(&waiters_grew, &waiters_lock);
  pthread_mutex_unlock(&waiters_lock);
}

static void *say_ready(void *count) {
  standin_await_waiters((intptr_t)count);
  if (write(STDOUT_FILENO, "ready\n", 6) != 6) _exit(1);
  return NULL;
}

void standin_ready_after_waiters(int count) {
  pthread_t thread;
  pthread_create(&thread, NULL, say_ready, (void *)(intptr_t)count);
  pthread_detach(thread);
}
