/* The one way that the core uses threads. They live only as long as a call, so there is no pool
 * to configure, shut down or repair after a fork. Starting one costs some 30 microseconds. */
#ifndef HL_PARALLEL_H
#define HL_PARALLEL_H

#include <stdint.h>

enum { HL_MAX_THREADS = 64 };

/* Does one item. `worker` is below the thread count, and no two calls at once share one. */
typedef void hl_work(void *context, int32_t item, int32_t worker);

/* Does items 0 to count - 1 on at most `threads` threads, the caller's among them. A thread
 * that has done its share helps the others, so one that cannot be started costs only time. */
void hl_parallel_for(int32_t count, int32_t threads, hl_work *work, void *context);

#endif
