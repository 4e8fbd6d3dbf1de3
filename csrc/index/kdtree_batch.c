/* A batch is answered in the order of the leaves that its queries fall in, so that each query finds
 * its part of the tree in the cache, where the one before left it. Queries and answers are then at
 * places that the processor cannot foresee, so they are prefetched. */
#include "kdtree_batch.h"

#include <math.h>
#include <time.h>

#include "kdtree_layout.h"

enum {
    BLOCK = 128,          /* the most queries that a thread takes at a time */
    BLOCK_WORK = 1 << 27, /* the most coordinates that a block may have to read */
};

/* A guessed radius: a wider one costs a little each time, and one too narrow a second search. */
static const double MISSES = 0.02; /* the share of guesses that may be too narrow */
static const double STEP = 0.2;    /* how fast the margin adapts, against how steady it is */
static const double RECENT = 0.25; /* likewise, the weight of the last query in the mean */

/* What a thread has learned of how far the k-th neighbour is. It changes only the time taken. */
typedef struct {
    double usual;  /* a running mean of its distance2 */
    double margin; /* the share to add to that, so that it is seldom too small */
} forecast;

/* What a thread keeps between queries. It works on a copy, or threads would share a cache line. */
typedef struct {
    int32_t thread;
    hl_neighbours list;
    forecast reach;
} worker;

typedef struct batch batch;
typedef hl_status answer_one(const batch *self, size_t query, worker *w);

struct batch {
    const hl_kdtree *tree;
    const hl_queries *queries;
    answer_one *answer;
    hl_neighbours *lists; /* one for each thread */

    int32_t k; /* for the nearest points */
    double radius2, *distances;
    int64_t *indices;

    const double *radii; /* for the points within a radius */
    hl_span *spans;
    int keep;

    forecast reaches[HL_MAX_THREADS];
    int32_t block, *order, *buckets;
    double polled;
    volatile hl_status failure; /* only ever set to a failure, at which every thread stops */
};

static double seconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static const double *query_at(const batch *self, size_t query) {
    return self->queries->points + query * self->tree->dim;
}

static int32_t block_size(const batch *self, int32_t block) {
    const int32_t left = self->queries->count - block * self->block;
    return left < self->block ? left : self->block;
}

/* Finds the bucket of each query. They descend side by side, so that their loads overlap. */
static void locate_block(void *context, int32_t block, int32_t thread) {
    (void)thread;
    const batch *self = context;
    const kd_node *nodes = self->tree->nodes.at;
    const int32_t begin = block * self->block, count = block_size(self, block);
    int32_t at[BLOCK] = {0};
    for (int moved = 1; moved;) {
        moved = 0;
        for (int32_t i = 0; i < count; i++) {
            const kd_node *node = &nodes[at[i]];
            if (node->axis == LEAF) continue;
            at[i] = node->child[query_at(self, (size_t)(begin + i))[node->axis] > node->split];
            moved = 1;
        }
    }
    for (int32_t i = 0; i < count; i++)
        self->buckets[begin + i] = kd_bucket(self->tree, &nodes[at[i]]);
}

/* Sorts the queries by bucket, or by run of buckets where there are fewer queries than buckets. */
static void sort_queries(const batch *self, int32_t *starts) {
    const int32_t count = self->queries->count;
    int shift = 0;
    while (self->tree->bucket_pool.issued >> shift >= count) shift++;
    for (int32_t i = 0; i < count; i++) starts[(self->buckets[i] >> shift) + 1]++;
    for (int32_t i = 0; i < count; i++) starts[i + 1] += starts[i];
    for (int32_t i = 0; i < count; i++) self->order[starts[self->buckets[i] >> shift]++] = i;
}

static void answer_block(void *context, int32_t block, int32_t thread) {
    batch *self = context;
    hl_status status = self->failure;
    if (status == HL_OK && thread == 0 && fabs(seconds() - self->polled) > 0.05) {
        status = self->queries->poll();
        self->polled = seconds();
    }
    worker w = {thread, self->lists[thread], self->reaches[thread]};
    const int32_t *order = self->order + block * self->block, count = block_size(self, block);
    for (int32_t i = 0; i < count && status == HL_OK; i++) {
        if (i + 1 < count) HL_PREFETCH(query_at(self, (size_t)order[i + 1]));
        status = self->answer(self, (size_t)order[i], &w);
    }
    self->lists[thread] = w.list;
    self->reaches[thread] = w.reach;
    if (status != HL_OK && self->failure == HL_OK) self->failure = status;
}

static hl_status run(batch *self) {
    const int32_t count = self->queries->count, threads = self->queries->threads;
    if (count == 0) return HL_OK;
    /* Sorting all the points, for a large k, costs as much as reading 200 coordinates of each. */
    const size_t slowest = (size_t)self->tree->size * self->tree->dim + 200 * (size_t)self->k + 1;
    self->block = BLOCK_WORK / slowest < BLOCK ? (int32_t)(BLOCK_WORK / slowest) + 1 : BLOCK;
    const int32_t blocks = (count - 1) / self->block + 1;
    int32_t *space = calloc(3 * (size_t)count + 1, sizeof *space);
    if (!space) return HL_NO_MEMORY;
    self->order = space;
    self->buckets = space + count;
    self->polled = seconds();

    hl_parallel_for(blocks, threads, locate_block, self);
    sort_queries(self, self->buckets + count);
    hl_parallel_for(blocks, threads, answer_block, self);
    free(space);
    return self->failure;
}

/* Runs a batch whose lists are only working space. */
static hl_status run_with_own_lists(batch self) {
    hl_neighbours lists[HL_MAX_THREADS] = {{0}};
    self.lists = lists;
    const hl_status status = run(&self);
    for (int thread = 0; thread < HL_MAX_THREADS; thread++) free(lists[thread].at);
    return status;
}

/* A search is much faster within a radius, and the queries just before, which were close by,
 * suggest one. If it holds too few points, the search is made again without it. */
static int32_t search_nearest(const batch *self, const double *query, worker *w) {
    const hl_norm norm = self->queries->norm;
    const int32_t k = self->k;
    forecast *reach = &w->reach;
    const double guess = reach->usual * (1 + reach->margin);
    int32_t found = 0;
    if (guess > 0 && guess < self->radius2) {
        found = hl_kdtree_nearest_by(self->tree, norm, query, k, guess, w->list.at);
        reach->margin += STEP * (reach->margin + STEP) * ((found < k) - MISSES);
    }
    if (found < k)
        found = hl_kdtree_nearest_by(self->tree, norm, query, k, self->radius2, w->list.at);
    if (found == k) reach->usual += RECENT * (w->list.at[k - 1].distance2 - reach->usual);
    return found;
}

static hl_status answer_nearest(const batch *self, size_t query, worker *w) {
    hl_neighbours *list = &w->list;
    const int32_t k = self->k, size = self->tree->size;
    HL_TRY(hl_reserve(list, (size_t)(k < size ? k : size) + 1));
    double *distances = self->distances + query * (size_t)k;
    int64_t *indices = self->indices + query * (size_t)k;
    for (int32_t i = 0; i < k + 7 && i < 32; i += 8) {
        HL_PREFETCH(distances + (i < k ? i : k - 1));
        HL_PREFETCH(indices + (i < k ? i : k - 1));
    }
    const hl_norm norm = self->queries->norm;
    const int32_t found = search_nearest(self, query_at(self, query), w);
    for (int32_t i = 0; i < found; i++) {
        distances[i] = hl_norm_root(norm, list->at[i].distance2);
        indices[i] = list->at[i].index;
    }
    for (int32_t i = found; i < k; i++) distances[i] = INFINITY, indices[i] = size;
    return HL_OK;
}

static hl_status answer_within(const batch *self, size_t query, worker *w) {
    hl_neighbours *list = &w->list;
    const size_t begin = list->size;
    const hl_norm norm = self->queries->norm;
    const double radius2 = hl_norm_square(norm, self->radii[query]);
    HL_TRY(hl_kdtree_within_by(self->tree, norm, query_at(self, query), radius2, list));
    self->spans[query] = (hl_span){begin, (int32_t)(list->size - begin), w->thread};
    if (!self->keep) list->size = 0;
    return HL_OK;
}

hl_status hl_kdtree_nearest_batch(const hl_kdtree *tree, const hl_queries *queries, int32_t k,
                                  double radius, double *distances, int64_t *indices) {
    return run_with_own_lists((batch){.tree = tree,
                                      .queries = queries,
                                      .answer = answer_nearest,
                                      .k = k,
                                      .radius2 = hl_norm_square(queries->norm, radius),
                                      .distances = distances,
                                      .indices = indices});
}

hl_status hl_kdtree_within_batch(const hl_kdtree *tree, const hl_queries *queries,
                                 const double *radii, hl_span *spans, hl_neighbours *found) {
    batch self = {.tree = tree,
                  .queries = queries,
                  .answer = answer_within,
                  .lists = found,
                  .radii = radii,
                  .spans = spans,
                  .keep = found != NULL};
    return found ? run(&self) : run_with_own_lists(self);
}
