/* The twin of Gymnasium's CartPole-v1: Barto, Sutton and Anderson's pole, without friction. */
#include "control.h"
#include "pcg.h"
#include "tasks.h"

enum { X, SPEED, ANGLE, SPIN, DIM };

HL_KERNEL void start(const hl_cart_pole *m, double *state, hl_rng *rng) {
    hl_draw_as_numpy(rng, DIM, state);
    for (int d = 0; d < DIM; d++)
        state[d] = m->start_low + (m->start_high - m->start_low) * state[d];
}

HL_KERNEL void prepare(const hl_cart_pole *m, const double *state, hl_rng *rng, double action,
                       double *terms) {
    (void)m, (void)rng, (void)action;
    const hl_angle pole = hl_sincos(state[ANGLE]);
    terms[0] = pole.sin;
    terms[1] = pole.cos;
}

HL_KERNEL hl_effect move(const hl_cart_pole *m, double *state, double action, const double *terms) {
    const double mass = m->cart_mass + m->pole_mass, lever = m->pole_mass * m->half_length / mass;
    const hl_angle pole = {terms[0], terms[1]};
    const double push =
        (action - 0.5) * (2 * m->force / mass) + lever * state[SPIN] * state[SPIN] * pole.sin;
    const double torque = m->gravity * pole.sin - pole.cos * push;
    const double spin_rate = torque / (m->half_length * 4 / 3 - lever * pole.cos * pole.cos);

    /* Euler's method: positions move by the old velocities. */
    state[X] += m->dt * state[SPEED];
    state[ANGLE] += m->dt * state[SPIN];
    state[SPEED] += m->dt * (push - lever * pole.cos * spin_rate);
    state[SPIN] += m->dt * spin_rate;

    const bool fallen =
        hl_max(fabs(state[X]) - m->max_position, fabs(state[ANGLE]) - m->max_angle) > 0;
    return hl_pay(fallen ? m->fall_reward : m->step_reward, fallen);
}

HL_KERNEL void observe(const hl_cart_pole *m, const double *state, hl_rng *rng, double *obs) {
    (void)m, (void)rng;
    for (int d = 0; d < DIM; d++) obs[d] = state[d];
}

HL_KERNEL bool contains(const hl_cart_pole *m, const double *state) {
    (void)m;
    return hl_moderate(state, DIM);
}

HL_CONTROL_TASK(hl_cart_pole_twin, hl_cart_pole, DIM, DIM, 2, 2, start, prepare, move, observe,
                contains)
