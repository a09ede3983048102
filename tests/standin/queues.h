// Work that takes time: each stream that has some gets a thread, which runs its jobs in order.
// A wait spins, as the real driver's does, or with STANDIN_SLEEPS set it sleeps.
#include <sched.h>

enum { QUEUES = 256, JOBS = 1024 };
typedef struct { void (*function)(void *); void *data; int milliseconds; struct Queue *after; long jobs; } Job;
typedef struct Queue { Context *context; Object *stream; Job jobs[JOBS]; _Atomic long queued, done; } Queue;

static Queue *queues[QUEUES];
static _Atomic int queue_count;
static pthread_mutex_t queueing = PTHREAD_MUTEX_INITIALIZER;

static void await(Queue *queue, long jobs) {
  while (queue && queue->done < jobs) getenv("STANDIN_SLEEPS") || in_callback ? usleep(1000) : sched_yield();
}

static void *run_queue(void *own) {
  Queue *queue = own;
  in_callback = 1;
  for (;; queue->done++) {
    while (queue->done == queue->queued) usleep(200);
    Job job = queue->jobs[queue->done % JOBS];
    await(job.after, job.jobs);
    if (job.milliseconds) usleep(1000 * job.milliseconds);
    if (job.function) job.function(job.data);
  }
}

static Queue *queue_of(Object *stream) {
  for (int at = 0; at < queue_count; at++)
    if (queues[at]->stream == stream && (stream || queues[at]->context == home())) return queues[at];
  return NULL;
}

static int enqueue(Object *stream, Job job) {
  pthread_mutex_lock(&queueing);
  Queue *queue = queue_of(stream);
  if (!queue) {
    pthread_t thread;
    queue = queues[queue_count] = calloc(1, sizeof *queue);
    queue->context = home(), queue->stream = stream, queue_count++;
    pthread_create(&thread, NULL, run_queue, queue);
  }
  queue->jobs[queue->queued % JOBS] = job, queue->queued++;
  pthread_mutex_unlock(&queueing);
  return OK;
}

static void mark(Object *event, Object *stream) { event->queue = queue_of(stream), event->jobs = event->queue ? event->queue->queued : 0; }

static int is_busy(Context *context) {
  for (int at = 0; at < queue_count; at++) if (queues[at]->context == context && queues[at]->done < queues[at]->queued) return 1;
  return 0;
}

static void await_context(Context *context) {
  for (int at = 0; at < queue_count; at++) if (queues[at]->context == context) await(queues[at], queues[at]->queued);
}

// The default stream and the blocking streams wait for each other.
static void await_stream(Object *stream) {
  for (int at = 0; at < queue_count; at++) {
    Object *other = queues[at]->stream;
    int is_ordered = queues[at]->context == home() && (stream ? !other && !stream->non_blocking : !other || !other->non_blocking);
    if (is_ordered || (stream && other == stream)) await(queues[at], queues[at]->queued);
  }
}
