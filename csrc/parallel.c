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

/* Each worker has a run of the items, so that it keeps to its own pages and cache lines. */
typedef struct worker {
    _Alignas(64) counter next;
    int32_t end, index, team_size;
    struct worker *team;
    hl_work *work;
    void *context;
    thread handle;
} worker;

/* Does the worker's own items, and then helps with the others'. */
static void drain(const worker *self) {
    for (int32_t i = 0; i < self->team_size; i++) {
        worker *owner = &self->team[(self->index + i) % self->team_size];
        for (long item; (item = take(&owner->next)) < owner->end;)
            self->work(self->context, (int32_t)item, self->index);
    }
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

static bool start(worker *self) {
    const size_t least_stack = 1 << 20; /* musl gives 128 kB, and rollouts take twice that */
    pthread_attr_t settings;
    size_t stack = 0;
    if (pthread_attr_init(&settings)) return false;
    pthread_attr_getstacksize(&settings, &stack);
    const bool started =
        (stack >= least_stack || !pthread_attr_setstacksize(&settings, least_stack)) &&
        !pthread_create(&self->handle, &settings, run, self);
    pthread_attr_destroy(&settings);
    return started;
}

static void join(worker *self) { pthread_join(self->handle, NULL); }
#endif

void hl_parallel_for(int32_t count, int32_t threads, hl_work *work, void *context) {
    worker team[HL_MAX_THREADS];
    int32_t size = threads < count ? threads : count;
    size = size < 1 ? 1 : size < HL_MAX_THREADS ? size : HL_MAX_THREADS;
    for (int32_t i = 0; i < size; i++)
        team[i] = (worker){.next = (long)((int64_t)count * i / size),
                           .end = (int32_t)((int64_t)count * (i + 1) / size),
                           .index = i,
                           .team_size = size,
                           .team = team,
                           .work = work,
                           .context = context};

    int32_t started = 1;
    while (started < size && start(&team[started])) started++;
    drain(&team[0]);
    while (--started > 0) join(&team[started]);
}
