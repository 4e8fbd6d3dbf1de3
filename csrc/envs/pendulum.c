/* The twin of Gymnasium's Pendulum-v1: a rod to swing up with too little torque. */
#include "control.h"
#include "pcg.h"
#include "tasks.h"

enum { ANGLE, SPIN, DIM };

HL_KERNEL void start(const hl_pendulum *m, double *state, hl_rng *rng) {
    hl_draw_as_numpy(rng, DIM, state);
    state[ANGLE] = 2 * m->start_angle * state[ANGLE] - m->start_angle;
    state[SPIN] = 2 * m->start_speed * state[SPIN] - m->start_speed;
}

HL_KERNEL void prepare(const hl_pendulum *m, const double *state, hl_rng *rng, double action,
                       double *terms) {
    (void)rng, (void)action;
    terms[0] = 3 * m->gravity / (2 * m->length) * hl_sincos(state[ANGLE]).sin; /* gravity's pull */
}

HL_KERNEL hl_effect move(const hl_pendulum *m, double *state, double action, const double *terms) {
    const double torque = hl_clip(action, -m->max_torque, m->max_torque);
    const double tilt = hl_wrap(state[ANGLE]), spin = state[SPIN];
    const double spin_rate = terms[0] + 3 / (m->mass * m->length * m->length) * torque;
    state[SPIN] = hl_clip(spin + spin_rate * m->dt, -m->max_speed, m->max_speed);
    state[ANGLE] += state[SPIN] * m->dt;
    return hl_pay(-(tilt * tilt + 0.1 * spin * spin + 0.001 * torque * torque), false);
}

HL_KERNEL void observe(const hl_pendulum *m, const double *state, hl_rng *rng, double *obs) {
    (void)m, (void)rng;
    const hl_angle rod = hl_sincos(state[ANGLE]);
    obs[0] = rod.cos;
    obs[1] = rod.sin;
    obs[2] = state[SPIN];
}

HL_KERNEL bool contains(const hl_pendulum *m, const double *state) {
    return hl_moderate(state, DIM) && (float)fabs(state[SPIN]) <= (float)m->max_speed;
}

HL_CONTROL_TASK(hl_pendulum_twin, hl_pendulum, DIM, 3, 0, 1, start, prepare, move, observe,
                contains)
