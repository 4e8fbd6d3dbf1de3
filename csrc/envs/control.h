/* Turns the physics of a control task, written once, into an hl_env with vector kernels.
 *
 * A task is five HL_KERNEL functions over its model `m`, free of branches and library calls:
 *
 *     void start(m, double *state, hl_rng *rng);
 *     void prepare(m, const double *state, hl_rng *rng, double action, double *terms);
 *     hl_effect move(m, double *state, double action, const double *terms);
 *     void observe(m, const double *state, hl_rng *rng, double *obs);
 *     bool contains(m, const double *state);
 *
 * `prepare` works out the costly terms of a step, such as sines and noise, and `move` uses them.
 * Each gets a loop of its own, because a processor overlaps far more passes of a short loop. */
#ifndef HL_ENVS_CONTROL_H
#define HL_ENVS_CONTROL_H

#include "maths.h"
#include "tile.h"

enum { HL_CONTROL_DIM = 8 }; /* the most numbers in a state, an observation or the terms */
#define HL_CONTROL_FITS(count) ((count) >= 1 && (int)(count) <= HL_CONTROL_DIM)

typedef struct {
    double reward, terminated;
} hl_effect;

HL_KERNEL hl_effect hl_pay(double reward, bool terminated) {
    return (hl_effect){reward, terminated ? 1.0 : 0.0};
}

/* Whether every number is in the range over which hl_sincos is accurate. NaN is not. */
static inline bool hl_moderate(const double *state, int count) {
    for (int i = 0; i < count; i++)
        if (!(fabs(state[i]) <= 1e9)) return false;
    return true;
}

/* One copy in a kernel's loop. The compiler keeps it in registers, and drops what goes unused. */
typedef struct {
    double state[HL_CONTROL_DIM], terms[HL_CONTROL_DIM], obs[HL_CONTROL_DIM];
    hl_rng rng;
} hl_copy;

HL_KERNEL void hl_load_rows(const double *rows, size_t stride, size_t count, double *values) {
    for (size_t d = 0; d < count; d++) values[d] = rows[d * stride];
}

HL_KERNEL void hl_store_rows(double *rows, size_t stride, size_t count, const double *values) {
    for (size_t d = 0; d < count; d++) rows[d * stride] = values[d];
}

HL_KERNEL void hl_load_copy(const hl_tile *t, size_t i, size_t dim, hl_copy *copy) {
    copy->rng = hl_load_rng(t->rng, t->stride, i);
    hl_load_rows(t->state + i, t->stride, dim, copy->state);
}

HL_KERNEL void hl_store_copy(const hl_tile *t, size_t i, size_t dim, size_t obs_dim,
                             const hl_copy *copy) {
    hl_store_rng(t->rng, t->stride, i, &copy->rng);
    hl_store_rows(t->state + i, t->stride, dim, copy->state);
    for (size_t d = 0; d < obs_dim; d++) ((float *)t->obs)[i * obs_dim + d] = (float)copy->obs[d];
}

/* The functions of an hl_env, for one copy. */
#define HL_CONTROL_SINGLE(name, obs_dim, start, prepare, move, observe, contains)                  \
    static hl_status name##_show(const void *m, const double *state, hl_rng *rng, hl_step *out) {  \
        observe(m, state, rng, out->obs);                                                          \
        for (int d = 0; d < obs_dim; d++) out->obs[d] = hl_single(out->obs[d]);                    \
        return HL_OK;                                                                              \
    }                                                                                              \
    static hl_status name##_reset(const void *m, double *state, hl_rng *rng, hl_step *out) {       \
        start(m, state, rng);                                                                      \
        return name##_show(m, state, rng, out);                                                    \
    }                                                                                              \
    static hl_status name##_step(const void *m, double *state, hl_rng *rng, const double *action,  \
                                 hl_step *out) {                                                   \
        double terms[HL_CONTROL_DIM];                                                              \
        prepare(m, state, rng, *action, terms);                                                    \
        const hl_effect outcome = move(m, state, *action, terms);                                  \
        out->reward = outcome.reward;                                                              \
        out->terminated = outcome.terminated != 0;                                                 \
        return name##_show(m, state, rng, out);                                                    \
    }                                                                                              \
    static bool name##_contains(const void *m, const double *state) { return contains(m, state); }

/* The same for a tile. They take the model and the tile by value, so no store can change them. */
#define HL_CONTROL_TILE(name, type, dim, obs_dim, n_terms, start, prepare, move, observe)          \
    HL_KERNEL void name##_reset_tile(const type m, const hl_tile t) {                              \
        HL_INDEPENDENT for (size_t i = 0; i < (size_t)t.count; i++) {                              \
            hl_copy copy;                                                                          \
            hl_load_copy(&t, i, dim, &copy);                                                       \
            start(&m, copy.state, &copy.rng);                                                      \
            observe(&m, copy.state, &copy.rng, copy.obs);                                          \
            hl_store_copy(&t, i, dim, obs_dim, &copy);                                             \
        }                                                                                          \
    }                                                                                              \
    HL_KERNEL void name##_step_tile(const type m, const hl_tile t) {                               \
        _Alignas(64) double terms[n_terms * HL_TILE_ROW];                                          \
        HL_INDEPENDENT for (size_t i = 0; i < (size_t)t.count; i++) {                              \
            hl_copy copy;                                                                          \
            hl_load_copy(&t, i, dim, &copy);                                                       \
            prepare(&m, copy.state, &copy.rng, t.action[i], copy.terms);                           \
            hl_store_rng(t.rng, t.stride, i, &copy.rng);                                           \
            hl_store_rows(terms + i, HL_TILE_ROW, n_terms, copy.terms);                            \
        }                                                                                          \
        HL_INDEPENDENT for (size_t i = 0; i < (size_t)t.count; i++) {                              \
            hl_copy copy;                                                                          \
            hl_load_copy(&t, i, dim, &copy);                                                       \
            hl_load_rows(terms + i, HL_TILE_ROW, n_terms, copy.terms);                             \
            const hl_effect outcome = move(&m, copy.state, t.action[i], copy.terms);               \
            observe(&m, copy.state, &copy.rng, copy.obs);                                          \
            hl_store_copy(&t, i, dim, obs_dim, &copy);                                             \
            t.reward[i] = outcome.reward;                                                          \
            t.terminated[i] = outcome.terminated;                                                  \
        }                                                                                          \
    }

/* Those two, compiled for one instruction set. */
#define HL_CONTROL_TARGET(name, type, isa, target)                                                 \
    target static void name##_reset_##isa(const void *model, const hl_tile *tile) {                \
        name##_reset_tile(*(const type *)model, *tile);                                            \
    }                                                                                              \
    target static void name##_step_##isa(const void *model, const hl_tile *tile) {                 \
        name##_step_tile(*(const type *)model, *tile);                                             \
    }

/* Defines `hl_env name(const type *model)`. The sizes are of the state, the observation, the
 * action space (0 if continuous) and the terms. */
#define HL_CONTROL_TASK(name, type, dim, n_obs, n_choices, n_terms, start, prepare, move, observe, \
                        valid)                                                                     \
    _Static_assert(HL_CONTROL_FITS(dim) && HL_CONTROL_FITS(n_obs) && HL_CONTROL_FITS(n_terms),     \
                   "declare from 1 to 8 numbers of each kind");                                    \
    HL_CONTROL_SINGLE(name, n_obs, start, prepare, move, observe, valid)                           \
    HL_CONTROL_TILE(name, type, dim, n_obs, n_terms, start, prepare, move, observe)                \
    HL_CONTROL_TARGET(name, type, baseline, )                                                      \
    HL_CONTROL_TARGET(name, type, avx2, HL_TARGET_AVX2)                                            \
    HL_CONTROL_TARGET(name, type, avx512, HL_TARGET_AVX512)                                        \
    hl_env name(const type *model) {                                                               \
        static const hl_kernels kernels[HL_ISA_COUNT] = {                                          \
            {name##_reset_baseline, name##_step_baseline, n_terms},                                \
            {name##_reset_avx2, name##_step_avx2, n_terms},                                        \
            {name##_reset_avx512, name##_step_avx512, n_terms}};                                   \
        return (hl_env){.model = model,                                                            \
                        .state_dim = dim,                                                          \
                        .obs_dim = n_obs,                                                          \
                        .action_dim = 1,                                                           \
                        .n_actions = n_choices,                                                    \
                        .reset = name##_reset,                                                     \
                        .step = name##_step,                                                       \
                        .show = name##_show,                                                       \
                        .contains = name##_contains,                                               \
                        .kernels = kernels};                                                       \
    }

#endif
