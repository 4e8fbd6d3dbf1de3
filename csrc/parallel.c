#include "parallel.h"

#include <stdbool.h>

#ifdef _WIN32
#include <windows.h>
typedef HANDLE thread;
typedef volatile LONG counter;
#define take(next) (InterlockedIncrement(next) - 1)
#else
#include <pthread.h>
#include <stdatomic.h>
typedef pthread_t thread;
typedef atomic_long counter;
#define take(next) atomic_fetch_add_explicit(next, 1, memory_order_relaxed)
#endif

typedef struct {
    hl_work *work;
    void *context;
    counter *next;
    int32_t count, index;
    thread handle;
} worker;

static void drain(const worker *self) {
    for (long item; (item = take(self->next)) < self->count;)
        self->work(self->context, (int32_t)item, self->index);
}

#ifdef _WIN32
static DWORD WINAPI run(void *self) {
    drain(self);
    return 0;
}

static bool start(worker *self) {
    self->handle = CreateThread(NULL, 0, run, self, 0, NULL);
    return self->handle != NULL;
}

static void join(worker *self) {
    WaitForSingleObject(self->handle, INFINITE);
    CloseHandle(self->handle);
}
#else
static void *run(void *self) {
    drain(self);
    return NULL;
}

static bool start(worker *self) { return pthread_create(&self->handle, NULL, run, self) == 0; }

static void join(worker *self) { pthread_join(self->handle, NULL); }
#endif

void hl_parallel_for(int32_t count, int32_t threads, hl_work *work, void *context) {
    counter next = 0;
    worker workers[HL_MAX_THREADS];
    workers[0] = (worker){.work = work, .context = context, .next = &next, .count = count};

    int32_t started = 1;
    for (; started < threads && started < count && started < HL_MAX_THREADS; started++) {
        workers[started] = workers[0];
        workers[started].index = started;
        if (!start(&workers[started])) break;
    }
    drain(&workers[0]);
    while (--started > 0) join(&workers[started]);
}
