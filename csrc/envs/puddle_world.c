/* Puddle world, after Boyan and Moore, and Sutton: cross the unit square and stay dry. */
#include "control.h"
#include "tasks.h"

enum { LEFT, RIGHT, DOWN, UP, ACTIONS };

/* Uniform outside the goal. Three tries stand in for a loop, which would not vectorise; by
 * default all three fall in the goal once in eight million starts. */
HL_KERNEL void start(const hl_puddles *m, double *state, hl_rng *rng) {
    state[0] = hl_rng_uniform(rng);
    state[1] = hl_rng_uniform(rng);
    for (int retry = 0; retry < 2; retry++) {
        const double x = hl_rng_uniform(rng), y = hl_rng_uniform(rng), sum = state[0] + state[1];
        state[0] = sum > m->goal ? x : state[0];
        state[1] = sum > m->goal ? y : state[1];
    }
}

/* Clips to [0, 1]. Given bounds that it can foresee, GCC repeats all that follows for each case. */
HL_KERNEL double clip_to_unit(const hl_puddles *m, double x) {
    const double zero = 0 * m->step_size;
    return hl_clip(x, zero, zero + 1);
}

/* The square of the distance from a point to a segment. */
HL_KERNEL double distance2(const hl_puddles *m, const double *point, const double *segment) {
    const double x = point[0] - segment[0], dx = segment[2] - segment[0];
    const double y = point[1] - segment[1], dy = segment[3] - segment[1];
    const double inverse = 1 / (dx * dx + dy * dy + 1e-300); /* a round puddle has no length */
    const double along = clip_to_unit(m, (x * dx + y * dy) * inverse);
    return (x - along * dx) * (x - along * dx) + (y - along * dy) * (y - along * dy);
}

HL_KERNEL void prepare(const hl_puddles *m, const double *state, hl_rng *rng, double action,
                       double *terms) {
    (void)m, (void)state, (void)action;
    hl_draw_normals(rng, terms);
}

HL_KERNEL hl_effect move(const hl_puddles *m, double *state, double action, const double *terms) {
    const double dx = (action == RIGHT ? m->step_size : 0) - (action == LEFT ? m->step_size : 0);
    const double dy = (action == UP ? m->step_size : 0) - (action == DOWN ? m->step_size : 0);
    state[0] = clip_to_unit(m, state[0] + dx + m->noise * terms[0]);
    state[1] = clip_to_unit(m, state[1] + dy + m->noise * terms[1]);

    const double nearest =
        hl_min(distance2(m, state, m->puddles[0]), distance2(m, state, m->puddles[1]));
    const double depth = hl_max(m->radius - sqrt(nearest), 0);
    return hl_pay(-1 - m->penalty * depth, state[0] + state[1] > m->goal);
}

HL_KERNEL void observe(const hl_puddles *m, const double *state, hl_rng *rng, double *obs) {
    (void)m, (void)rng;
    obs[0] = state[0];
    obs[1] = state[1];
}

HL_KERNEL bool contains(const hl_puddles *m, const double *state) {
    (void)m;
    return state[0] >= 0 && state[0] <= 1 && state[1] >= 0 && state[1] <= 1;
}

HL_CONTROL_TASK(hl_puddle_world, hl_puddles, 2, 2, ACTIONS, 2, start, prepare, move, observe,
                contains)
