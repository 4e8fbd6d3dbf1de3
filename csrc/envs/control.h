/* Turns the physics of a control task, written once, into an hl_env with vector kernels.
 *
 * A task is four HL_KERNEL functions over its model `m`, free of branches and library calls:
 *
 *     void start(m, double *state, hl_rng *rng);
 *     hl_outcome move(m, double *state, hl_rng *rng, double action);
 *     void observe(m, const double *state, hl_rng *rng, double *obs);
 *     bool contains(m, const double *state);
 *
 * Observations are rounded to float32 here. `noisy` says whether move or observe draws. */
#ifndef HL_ENVS_CONTROL_H
#define HL_ENVS_CONTROL_H

#include "maths.h"
#include "tile.h"

enum { HL_CONTROL_DIM = 6 }; /* the longest state or observation */

typedef struct {
    double reward;
    int32_t terminated;
} hl_outcome;

/* Whether every number is in the range over which hl_sincos is accurate. NaN is not. */
static inline bool hl_moderate(const double *state, int count) {
    for (int i = 0; i < count; i++)
        if (!(fabs(state[i]) <= 1e9)) return false;
    return true;
}

/* A kernel's loop. The model and the tile are copied so that no store can seem to change them. */
#define HL_CONTROL_LOOP(type, dim, obs_dim, draws, observe, change)                                \
    const type m = *(const type *)model;                                                           \
    const hl_tile t = *tile;                                                                       \
    HL_INDEPENDENT for (size_t i = 0; i < (size_t)t.count; i++) {                                  \
        double state[HL_CONTROL_DIM], obs[HL_CONTROL_DIM];                                         \
        hl_rng rng = hl_load_rng(t.rng, t.stride, i);                                              \
        for (size_t d = 0; d < dim; d++) state[d] = t.state[d * t.stride + i];                     \
        change;                                                                                    \
        observe(&m, state, &rng, obs);                                                             \
        for (size_t d = 0; d < dim; d++) t.state[d * t.stride + i] = state[d];                     \
        for (size_t d = 0; d < obs_dim; d++) ((float *)t.obs)[i * obs_dim + d] = (float)obs[d];    \
        if (draws) hl_store_rng(t.rng, t.stride, i, &rng);                                         \
    }

#define HL_CONTROL_TARGET(name, isa, target)                                                       \
    target static void name##_reset_##isa(const void *model, const hl_tile *tile) {                \
        name##_reset_tile(model, tile);                                                            \
    }                                                                                              \
    target static void name##_step_##isa(const void *model, const hl_tile *tile) {                 \
        name##_step_tile(model, tile);                                                             \
    }

/* Defines `hl_env name(const type *model)`. */
#define HL_CONTROL_TASK(name, type, dim, obs_dim_, n_actions_, noisy, start, move, observe, valid) \
    static hl_status name##_show(const void *m, const double *state, hl_rng *rng, hl_step *out) {  \
        observe(m, state, rng, out->obs);                                                          \
        for (int d = 0; d < obs_dim_; d++) out->obs[d] = hl_single(out->obs[d]);                   \
        return HL_OK;                                                                              \
    }                                                                                              \
    static hl_status name##_reset(const void *m, double *state, hl_rng *rng, hl_step *out) {       \
        start(m, state, rng);                                                                      \
        return name##_show(m, state, rng, out);                                                    \
    }                                                                                              \
    static hl_status name##_step(const void *m, double *state, hl_rng *rng, const double *action,  \
                                 hl_step *out) {                                                   \
        const hl_outcome outcome = move(m, state, rng, *action);                                   \
        out->reward = outcome.reward;                                                              \
        out->terminated = outcome.terminated;                                                      \
        return name##_show(m, state, rng, out);                                                    \
    }                                                                                              \
    static bool name##_contains(const void *m, const double *state) { return valid(m, state); }    \
    HL_KERNEL void name##_reset_tile(const void *model, const hl_tile *tile){HL_CONTROL_LOOP(      \
        type, dim, obs_dim_, true, observe,                                                        \
        start(&m, state,                                                                           \
              &rng))} HL_KERNEL void name##_step_tile(const void *model,                           \
                                                      const hl_tile *tile){HL_CONTROL_LOOP(        \
        type, dim, obs_dim_, noisy, observe,                                                       \
        hl_record(&t, i, move(&m, state, &rng, t.action[i])))} HL_CONTROL_TARGET(name, baseline, ) \
        HL_CONTROL_TARGET(name, avx2, HL_TARGET_AVX2)                                              \
            HL_CONTROL_TARGET(name, avx512, HL_TARGET_AVX512) hl_env name(const type *model) {     \
        static const hl_kernels kernels[HL_ISA_COUNT] = {                                          \
            {name##_reset_baseline, name##_step_baseline},                                         \
            {name##_reset_avx2, name##_step_avx2},                                                 \
            {name##_reset_avx512, name##_step_avx512}};                                            \
        return (hl_env){.model = model,                                                            \
                        .state_dim = dim,                                                          \
                        .obs_dim = obs_dim_,                                                       \
                        .action_dim = 1,                                                           \
                        .n_actions = n_actions_,                                                   \
                        .reset = name##_reset,                                                     \
                        .step = name##_step,                                                       \
                        .show = name##_show,                                                       \
                        .contains = name##_contains,                                               \
                        .kernels = kernels};                                                       \
    }

HL_KERNEL void hl_record(const hl_tile *tile, size_t i, hl_outcome outcome) {
    tile->reward[i] = outcome.reward;
    tile->terminated[i] = outcome.terminated;
}

#endif
