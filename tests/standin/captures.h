// Graph captures. Each piece of captured work is one bit, and a stream or an event has the bits that it comes after.
enum { ILLEGAL_STATE = 401, UNSUPPORTED = 900, INVALIDATED, MERGE, UNMATCHED, UNJOINED, ISOLATION, IMPLICIT, CAPTURED_EVENT, WRONG_THREAD };
enum { GLOBAL, THREAD_LOCAL, RELAXED, CAPTURES = 128 };
typedef struct Capture { Object *origin; pthread_t thread; int mode, open, broken, has_blocking, pieces; uint64_t work; struct Graph *graph; } Capture;
static struct Graph *new_graph(void);

static Capture *captures[CAPTURES];
static __thread int thread_mode;
#define EACH_CAPTURE(it) for (Capture **at = captures, *it; at < captures + CAPTURES && (it = *at); at++) if (it->open && valid(it->origin))

static Capture *capture_of(Object *object) {
  return object && object->capture && object->capture->open && valid(object->capture->origin) ? object->capture : NULL;
}

static int strike(Capture *capture, int code) { capture->broken = 1; return code; }

// For an allocation, a free or a sync.
static int unsafe_call(void) {
  int code = OK;
  EACH_CAPTURE(it)
    if (thread_mode != RELAXED && it->mode != RELAXED && (it->mode == GLOBAL || pthread_equal(it->thread, pthread_self()))) code = strike(it, UNSUPPORTED);
  return code ? refuse(code, "The call conflicts with a capture") : OK;
}

static int sync_of_context(void) {
  int code = OK;
  EACH_CAPTURE(it) if (it->origin->context == home()) code = strike(it, UNSUPPORTED);
  return code;
}

static int sync_of_stream(Object *stream) { return capture_of(stream) ? strike(stream->capture, UNSUPPORTED) : unsafe_call(); }
static int is_spent(Object *event) { return event->capture && (!capture_of(event) || event->capture->broken); }
static int sync_of_event(Object *event) { return !event ? INVALID_HANDLE : is_spent(event) ? INVALID_VALUE : event->capture ? strike(event->capture, CAPTURED_EVENT) : unsafe_call(); }

static int may_queue(Object *stream) {
  int code = OK;
  if (capture_of(stream)) return stream->capture->broken ? INVALIDATED : OK;
  if (!stream) EACH_CAPTURE(it) if (it->origin->context == home() && it->has_blocking) code = strike(it, IMPLICIT);
  return code;
}

static int add_work(Object *stream) {
  TRY(may_queue(stream));
  Capture *capture = capture_of(stream);
  if (capture) stream->after |= 1ull << capture->pieces % 64, capture->work |= 1ull << capture->pieces++ % 64;
  return OK;
}

static int add_record(Object *event, Object *stream) {
  TRY(may_queue(stream));
  event->capture = capture_of(stream), event->after = event->capture ? stream->after : 0, event->recorded = 1;
  return OK;
}

static int add_wait(Object *stream, Object *event) {
  TRY(may_queue(stream));
  Capture *own = capture_of(stream), *other = capture_of(event);
  if (is_spent(event)) return own ? strike(own, INVALID_VALUE) : INVALID_VALUE;
  if (own && other && own != other) return strike(own, strike(other, MERGE));
  if (!other) return own && event->recorded ? strike(own, ISOLATION) : OK;
  if (!stream) return strike(other, IMPLICIT);
  stream->after = (own ? stream->after : 0) | event->after, stream->capture = other, other->has_blocking |= !stream->non_blocking;
  return OK;
}

EXPORT(cuThreadExchangeStreamCaptureMode, int *mode) { int old = thread_mode; thread_mode = *mode, *mode = old; return OK; }
EXPORT(cuStreamIsCapturing, Object *stream, int *state) { LOCKED; TRY(follow(stream)); *state = capture_of(stream) ? 1 + stream->capture->broken : 0; return OK; }

EXPORT(cuStreamBeginCapture_v2, Object *stream, int mode) {
  LOCKED;
  TRY(follow(stream));
  if (!stream) return UNSUPPORTED;
  if (capture_of(stream)) return ILLEGAL_STATE;
  Capture **place = captures;
  while (*place && (*place)->open) place++;
  *(*place = stream->capture = malloc(sizeof **place)) = (Capture){stream, pthread_self(), mode, .open = 1, .has_blocking = !stream->non_blocking, .graph = new_graph()};
  stream->after = 0;
  return OK;
}

EXPORT(cuStreamEndCapture, Object *stream, void **graph) {
  LOCKED;
  TRY(follow(stream));
  Capture *capture = capture_of(stream);
  if (!capture) return ILLEGAL_STATE;
  if (capture->origin != stream) return strike(capture, UNMATCHED);
  capture->open = 0, *graph = capture->graph;
  if (capture->broken) return INVALIDATED;
  if (capture->mode != RELAXED && !pthread_equal(capture->thread, pthread_self())) return WRONG_THREAD;
  return capture->work & ~stream->after ? UNJOINED : OK;
}
