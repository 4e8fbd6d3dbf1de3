#include "batch.h"

#include <stdlib.h>
#include <string.h>

#include "parallel.h"

/* The work that repays starting a thread, some 150 microseconds: stepping, and checking actions. */
enum { COST_PER_THREAD = 1 << 16, ACTIONS_PER_THREAD = 1 << 18 };

/* The most tiles that go through a rollout side by side: few enough for the second-level cache,
 * and enough that its arrays are read and written in long runs. */
enum { SPAN_TILES = 16 };

enum { CACHE_LINE = 64 };

/* One thread's working memory. Copies that need a reset are packed into the tile `fresh`, so that
 * a reset kernel sees no gaps. */
typedef struct {
    double action[HL_TILE], reward[HL_TILE], terminated[HL_TILE];
    uint8_t flags[2][HL_TILE];
    int32_t origin[HL_TILE]; /* where each copy in `fresh` came from */
    const void *models[HL_TILE];
    uint64_t rng[4][HL_TILE];
    hl_tile fresh;
    double *state, *obs; /* of one copy, for environments without kernels */
} workspace;

typedef struct {
    const hl_batch *batch;
    const hl_rollout *rollout;
    int32_t span; /* the copies in one item of work */
    char *workspaces;
    bool keeps_obs;
} job;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/* How many threads to use for work that would repay starting `repaid` of them. */
static int32_t threads_for(const hl_batch *b, size_t repaid) {
    return repaid ? (int32_t)smaller(smaller(repaid, (size_t)b->threads), HL_MAX_THREADS) : 1;
}

static size_t obs_bytes(const hl_batch *b) {
    static const size_t sizes[] = {[HL_FLOAT32] = 4, [HL_INT8] = 1, [HL_INT64] = 8};
    return sizes[b->obs_type] * (size_t)b->env->obs_dim;
}

/* A workspace starts on a cache line. The arrays whose sizes depend on the task follow it. */
static size_t workspace_bytes(const hl_batch *b) {
    const hl_env *env = b->env;
    const size_t one_copy = sizeof(double) * (size_t)(env->state_dim + env->obs_dim);
    const size_t per_copy = sizeof(double) * env->state_dim + obs_bytes(b) + env->n_actions;
    return CACHE_LINE + sizeof(workspace) + one_copy + HL_TILE * per_copy;
}

static workspace *lay_out(const hl_batch *b, void *memory) {
    workspace *w = (workspace *)((char *)memory + (0 - (uintptr_t)memory) % CACHE_LINE);
    w->state = (double *)(w + 1);
    w->obs = w->state + b->env->state_dim;
    w->fresh = (hl_tile){.stride = HL_TILE, .rng = w->rng[0], .state = w->obs + b->env->obs_dim};
    w->fresh.models = b->models ? w->models : NULL;
    w->fresh.obs = w->fresh.state + HL_TILE * b->env->state_dim;
    w->fresh.mask = (uint8_t *)w->fresh.obs + HL_TILE * obs_bytes(b);
    return w;
}

static hl_tile tile_at(const hl_batch *b, size_t first, workspace *w) {
    const int32_t left = b->count - (int32_t)first;
    return (hl_tile){.count = left < HL_TILE ? left : HL_TILE,
                     .stride = b->stride,
                     .models = b->models ? b->models + first : NULL,
                     .state = b->state + first,
                     .rng = b->rng + first,
                     .obs = (char *)b->obs + first * obs_bytes(b),
                     .mask = b->mask + first * b->env->n_actions,
                     .action = w->action,
                     .reward = w->reward,
                     .terminated = w->terminated};
}

static bool uses_kernels(const hl_batch *b) { return b->env->kernels && !b->models; }

/* One copy at a time, where kernels are not used. Holler's own environments never return a failure.
 */

typedef enum { RESET, STEP, SHOW } verb;

static void store_obs(const hl_batch *b, const double *obs, void *rows, size_t row) {
    const size_t dim = (size_t)b->env->obs_dim, first = row * dim;
    if (b->obs_type == HL_FLOAT32)
        for (size_t d = 0; d < dim; d++) ((float *)rows)[first + d] = (float)obs[d];
    else if (b->obs_type == HL_INT8)
        for (size_t d = 0; d < dim; d++) ((int8_t *)rows)[first + d] = (int8_t)obs[d];
    else
        for (size_t d = 0; d < dim; d++) ((int64_t *)rows)[first + d] = (int64_t)obs[d];
}

static void one_by_one(const hl_batch *b, const hl_tile *t, workspace *w, verb action) {
    const hl_env *env = b->env;
    for (size_t i = 0; i < (size_t)t->count; i++) {
        const void *model = t->models ? t->models[i] : env->model;
        hl_rng rng = hl_load_rng(t->rng, t->stride, i);
        hl_step out = {.obs = w->obs, .mask = t->mask + i * env->n_actions};
        for (int32_t d = 0; d < env->state_dim; d++) w->state[d] = t->state[d * t->stride + i];
        if (action == RESET) {
            env->reset(model, w->state, &rng, &out);
        } else if (action == SHOW) {
            env->show(model, w->state, &rng, &out);
        } else {
            env->step(model, w->state, &rng, &t->action[i], &out);
            t->reward[i] = out.reward;
            t->terminated[i] = out.terminated;
        }
        for (int32_t d = 0; d < env->state_dim; d++) t->state[d * t->stride + i] = w->state[d];
        hl_store_rng(t->rng, t->stride, i, &rng);
        store_obs(b, w->obs, t->obs, i);
    }
}

/* Only a reset of some copies needs the latest observations of the others. Where that is rare, and
 * they follow from the states, working them out again costs less than a copy at every step. */
static bool keeps_obs(const hl_batch *b, workspace *w) {
    if (!b->env->kernels || b->autoreset == HL_NO_AUTORESET) return true;
    hl_rng rng = {{1, 2, 4, 8}}; /* any draw for an observation changes its first word */
    hl_step out = {.obs = w->obs};
    memset(w->state, 0, b->env->state_dim * sizeof *w->state);
    b->env->show(b->env->model, w->state, &rng, &out);
    return rng.s[0] != 1;
}

/* Resets: pack the chosen copies, draw their starts, and put them back. */

static void pack(const hl_tile *t, const uint8_t *chosen, workspace *w) {
    const uint8_t *const end = chosen + t->count;
    int32_t count = 0;
    for (const uint8_t *at = chosen; (at = memchr(at, 1, (size_t)(end - at))); at++)
        w->origin[count++] = (int32_t)(at - chosen);
    for (int32_t k = 0; k < count; k++) { /* in a loop of their own, the cache misses overlap */
        const hl_rng rng = hl_load_rng(t->rng, t->stride, (size_t)w->origin[k]);
        hl_store_rng(w->rng[0], HL_TILE, (size_t)k, &rng);
        if (t->models) w->models[k] = t->models[w->origin[k]];
    }
    w->fresh.count = count;
}

static void draw_starts(const hl_batch *b, workspace *w) {
    if (uses_kernels(b))
        b->env->kernels[b->isa].reset(b->env->model, &w->fresh);
    else
        one_by_one(b, &w->fresh, w, RESET);
}

static void unpack(const hl_batch *b, const hl_tile *t, size_t first, const workspace *w) {
    const hl_tile fresh = w->fresh, to = *t;
    const size_t dim = (size_t)b->env->state_dim, row = obs_bytes(b);
    const size_t mask = b->env->kernels ? 0 : (size_t)b->env->n_actions;
    for (size_t k = 0; k < (size_t)fresh.count; k++) {
        const size_t i = (size_t)w->origin[k];
        const hl_rng rng = hl_load_rng(fresh.rng, HL_TILE, k);
        hl_store_rng(to.rng, to.stride, i, &rng);
        for (size_t d = 0; d < dim; d++) to.state[d * to.stride + i] = fresh.state[d * HL_TILE + k];
        memcpy((char *)to.obs + i * row, (char *)fresh.obs + k * row, row);
        if (mask) memcpy(to.mask + i * mask, fresh.mask + k * mask, mask);
        b->steps[first + i] = 0;
        b->ended[first + i] = 0;
    }
}

hl_status hl_batch_reset(const hl_batch *b, const uint8_t *chosen, const double *states) {
    void *memory = malloc(workspace_bytes(b));
    if (!memory) return HL_NO_MEMORY;
    workspace *w = lay_out(b, memory);
    const size_t dim = (size_t)b->env->state_dim;
    const bool stale = !keeps_obs(b, w);
    for (size_t first = 0; first < (size_t)b->count; first += HL_TILE) {
        const hl_tile tile = tile_at(b, first, w);
        pack(&tile, chosen + first, w);
        if (stale && w->fresh.count < tile.count) one_by_one(b, &tile, w, SHOW);
        if (states) {
            for (int32_t k = 0; k < w->fresh.count; k++)
                for (size_t d = 0; d < dim; d++)
                    w->fresh.state[d * HL_TILE + k] = states[(first + w->origin[k]) * dim + d];
            one_by_one(b, &w->fresh, w, SHOW);
        } else {
            draw_starts(b, w);
        }
        unpack(b, &tile, first, w);
    }
    free(memory);
    return HL_OK;
}

/* Steps. Each part is inlined into one function for each instruction set. */

HL_KERNEL void load_actions(const hl_batch *b, const void *given, size_t at, const hl_tile *t) {
    const size_t count = (size_t)t->count;
    double *action = t->action;
    if (b->env->n_actions == 0) {
        memcpy(action, (const double *)given + at, count * sizeof(double));
        return;
    }
    /* AVX2 cannot convert 64-bit integers, but a small one can be set into a mantissa. */
    HL_INDEPENDENT for (size_t i = 0; i < count; i++) {
        const union {
            uint64_t bits;
            double value;
        } shifted = {((const uint64_t *)given)[at + i] | UINT64_C(0x433) << 52};
        action[i] = shifted.value - 0x1p52;
    }
}

HL_KERNEL void draw_actions(const hl_batch *b, size_t first, const hl_tile *t, bool discrete) {
    const size_t count = (size_t)t->count, stride = b->stride;
    const double low = b->action_low, span = b->action_high - low, choices = b->env->n_actions;
    uint64_t *rows = b->action_rng + first;
    double *action = t->action;
    HL_INDEPENDENT for (size_t i = 0; i < count; i++) {
        hl_rng rng = hl_load_rng(rows, stride, i);
        const double uniform = hl_rng_uniform(&rng);
        hl_store_rng(rows, stride, i, &rng);
        action[i] = discrete ? (double)(int32_t)(uniform * choices) : (float)(low + span * uniform);
    }
}

HL_KERNEL void choose_actions(const hl_batch *b, const hl_rollout *r, size_t first, size_t at,
                              const hl_tile *t) {
    if (r->actions) {
        load_actions(b, r->actions, at, t);
    } else if (b->env->n_actions) {
        draw_actions(b, first, t, true);
        for (int32_t i = 0; r->drawn && i < t->count; i++)
            ((int64_t *)r->drawn)[at + i] = (int32_t)t->action[i];
    } else {
        draw_actions(b, first, t, false);
        for (int32_t i = 0; r->drawn && i < t->count; i++)
            ((float *)r->drawn)[at + i] = (float)t->action[i];
    }
}

HL_KERNEL void count_step(const hl_batch *b, size_t first, const hl_tile *t, uint8_t *terminated,
                          uint8_t *truncated) {
    const size_t count = (size_t)t->count;
    const int32_t limit = b->step_limit;
    const double *over = t->terminated;
    uint32_t *steps = b->steps + first;
    uint8_t *ended = b->ended + first;
    HL_INDEPENDENT for (size_t i = 0; i < count; i++) {
        const int32_t both = (int32_t)over[i] | ((int32_t)++steps[i] >= limit) << 1;
        terminated[i] = (uint8_t)both & 1;
        truncated[i] = (uint8_t)both >> 1;
        ended[i] = (uint8_t)both != 0;
    }
}

HL_KERNEL void add_totals(const hl_rollout *r, size_t first, const hl_tile *t) {
    const size_t count = (size_t)t->count;
    const double *reward = t->reward;
    double *total = r->total_reward + first;
    HL_INDEPENDENT for (size_t i = 0; i < count; i++) total[i] += reward[i];
}

/* Steps the tile that begins at copy `first`, whose entries in the rollout begin at `at`. */
HL_KERNEL void step_tile(const job *j, size_t first, size_t at, workspace *w) {
    const hl_batch *b = j->batch;
    const hl_rollout *r = j->rollout;
    const hl_env *env = b->env;
    hl_tile tile = tile_at(b, first, w);
    const size_t count = (size_t)tile.count, row = obs_bytes(b), mask = (size_t)env->n_actions;
    uint8_t *terminated = r->terminated ? r->terminated + at : w->flags[0];
    uint8_t *truncated = r->truncated ? r->truncated + at : w->flags[1];
    if (r->obs && !j->keeps_obs) tile.obs = (char *)r->obs + at * row;
    if (r->rewards) tile.reward = r->rewards + at;
    choose_actions(b, r, first, at, &tile);
    if (r->actions && at + 2 * HL_TILE <= (size_t)r->steps * b->count)
        for (size_t i = HL_TILE; i < 2 * HL_TILE; i += CACHE_LINE / 8) /* the next tile's */
            HL_PREFETCH((const int64_t *)r->actions + at + i);

    /* Copies that ended last time are stepped with the rest, and then overwritten. */
    if (b->autoreset == HL_NEXT_STEP) pack(&tile, b->ended + first, w);
    if (uses_kernels(b))
        env->kernels[b->isa].step(env->model, &tile);
    else
        one_by_one(b, &tile, w, STEP);
    count_step(b, first, &tile, terminated, truncated);

    if (r->final_obs) memcpy((char *)r->final_obs + at * row, tile.obs, count * row);
    if (r->final_mask) memcpy(r->final_mask + at * mask, tile.mask, count * mask);
    if (b->autoreset == HL_SAME_STEP) pack(&tile, b->ended + first, w);
    if (w->fresh.count) {
        draw_starts(b, w);
        unpack(b, &tile, first, w);
    }
    for (int32_t k = 0; b->autoreset == HL_NEXT_STEP && k < w->fresh.count; k++) {
        tile.reward[w->origin[k]] = 0;
        terminated[w->origin[k]] = truncated[w->origin[k]] = 0;
    }

    if (r->obs && j->keeps_obs) memcpy((char *)r->obs + at * row, tile.obs, count * row);
    if (r->total_reward) add_totals(r, first, &tile);
}

/* Takes one span of copies through all the steps. */
HL_KERNEL void run_span(const job *j, int32_t item, int32_t worker) {
    const hl_batch *b = j->batch;
    workspace *w = lay_out(b, j->workspaces + worker * workspace_bytes(b));
    const size_t count = (size_t)b->count, begin = (size_t)item * j->span;
    const size_t end = smaller(begin + j->span, count);
    for (size_t step = 0; step < (size_t)j->rollout->steps; step++)
        for (size_t first = begin; first < end; first += HL_TILE)
            step_tile(j, first, step * count + first, w);
}

static void run_baseline(void *j, int32_t item, int32_t worker) { run_span(j, item, worker); }

HL_TARGET_AVX2 static void run_avx2(void *j, int32_t item, int32_t worker) {
    run_span(j, item, worker);
}

HL_TARGET_AVX512 static void run_avx512(void *j, int32_t item, int32_t worker) {
    run_span(j, item, worker);
}

int32_t hl_batch_cost(const hl_batch *b) {
    return uses_kernels(b) ? b->env->kernels->cost : 16 + b->env->obs_dim / 2;
}

hl_status hl_batch_run(const hl_batch *b, const hl_rollout *rollout) {
    static hl_work *const run[HL_ISA_COUNT] = {run_baseline, run_avx2, run_avx512};
    const size_t cost = (size_t)b->count * rollout->steps * hl_batch_cost(b);
    const int32_t threads = threads_for(b, cost / COST_PER_THREAD);
    /* With two spans each, threads do not work side by side and prefetch one another's copies. */
    const int32_t share = (b->count - 1) / (HL_TILE * (threads > 1 ? 2 * threads : 1)) + 1;
    char *workspaces = malloc(threads * workspace_bytes(b));
    if (!workspaces) return HL_NO_MEMORY;
    job j = {b, rollout, HL_TILE * (share < SPAN_TILES ? share : SPAN_TILES), workspaces,
             keeps_obs(b, lay_out(b, workspaces))};
    hl_parallel_for((b->count - 1) / j.span + 1, threads, run[b->isa], &j);
    free(workspaces);
    return HL_OK;
}

/* Checking actions. A top bit, gathered by OR, marks a bad one, since that vectorises anywhere. */

typedef struct {
    const char *actions;
    size_t count;
    int32_t n_actions;
    uint64_t bad[HL_MAX_THREADS];
} inspection;

HL_KERNEL void inspect(inspection *self, int32_t item, int32_t worker) {
    const size_t begin = (size_t)item * ACTIONS_PER_THREAD;
    const size_t end = smaller(begin + ACTIONS_PER_THREAD, self->count);
    const uint64_t last = (uint64_t)self->n_actions - 1, exponent = UINT64_C(0x7FF) << 52;
    uint64_t bad = 0;
    for (size_t i = begin; i < end; i++) {
        uint64_t bits;
        memcpy(&bits, self->actions + i * sizeof bits, sizeof bits);
        bad |= self->n_actions ? bits | (last - bits) : (bits & exponent) + (UINT64_C(1) << 52);
    }
    self->bad[worker] |= bad;
}

static void inspect_baseline(void *self, int32_t item, int32_t worker) {
    inspect(self, item, worker);
}

HL_TARGET_AVX2 static void inspect_avx2(void *self, int32_t item, int32_t worker) {
    inspect(self, item, worker);
}

bool hl_batch_accepts(const hl_batch *b, const void *actions, size_t count) {
    inspection self = {.actions = actions, .count = count, .n_actions = b->env->n_actions};
    const int32_t threads = threads_for(b, count / ACTIONS_PER_THREAD);
    hl_parallel_for((int32_t)(count / ACTIONS_PER_THREAD + 1), threads,
                    b->isa == HL_BASELINE ? inspect_baseline : inspect_avx2, &self);
    for (int32_t worker = 0; worker < threads; worker++)
        if (self.bad[worker] >> 63) return false;
    return true;
}
