/* Mountain car: the tasks of the HOLLER paper, and the twin of Gymnasium's MountainCar-v0. */
#include "control.h"
#include "pcg.h"
#include "tasks.h"

/* The physics of one axis, whose position and velocity are axis[0] and axis[1]. */

HL_KERNEL void accelerate(const hl_car *m, double *axis, double push, double slope) {
    axis[1] += push * m->force - slope * m->gravity;
}

HL_KERNEL void roll(const hl_car *m, double *axis) {
    const double velocity = hl_clip(axis[1], -m->max_speed, m->max_speed);
    const double position = axis[0] + velocity;
    const double slowest = position <= m->min_position ? 0 : -m->max_speed; /* the left wall */
    axis[0] = hl_clip(position, m->min_position, m->max_position);
    axis[1] = hl_max(velocity, slowest);
}

HL_KERNEL bool contains(const hl_car *m, const double *axis) {
    return axis[0] >= m->min_position && axis[0] <= m->max_position &&
           fabs(axis[1]) <= m->max_speed;
}

/* The standard task. Scaled is the same with a smaller velocity_scale. */

HL_KERNEL void start(const hl_car *m, double *state, hl_rng *rng) {
    state[0] = m->start_low + (m->start_high - m->start_low) * hl_rng_uniform(rng);
    state[1] = 0;
}

HL_KERNEL void prepare(const hl_car *m, const double *state, hl_rng *rng, double action,
                       double *terms) {
    (void)m, (void)rng, (void)action;
    terms[0] = hl_sincos(3 * state[0]).cos; /* the slope */
}

HL_KERNEL hl_effect move(const hl_car *m, double *state, double action, const double *terms) {
    accelerate(m, state, action - 1, terms[0]);
    roll(m, state);
    return hl_pay(-1, state[0] >= m->goal_position);
}

HL_KERNEL void observe(const hl_car *m, const double *state, hl_rng *rng, double *obs) {
    (void)rng;
    const double middle = (m->min_position + m->max_position) / 2;
    obs[0] = (state[0] - middle) * (2 / (m->max_position - m->min_position));
    obs[1] = state[1] * (m->velocity_scale / m->max_speed);
}

HL_CONTROL_TASK(hl_car_standard, hl_car, 2, 2, 3, 1, start, prepare, move, observe, contains)

/* Noisy: the velocity and both sensors are disturbed. */

HL_KERNEL void prepare_noisy(const hl_car *m, const double *state, hl_rng *rng, double action,
                             double *terms) {
    prepare(m, state, rng, action, terms);
    hl_draw_normals(rng, terms + 1);
}

HL_KERNEL hl_effect move_noisy(const hl_car *m, double *state, double action, const double *terms) {
    accelerate(m, state, action - 1, terms[0]);
    state[1] *= 1 + m->velocity_noise * terms[1];
    roll(m, state);
    return hl_pay(-1, state[0] >= m->goal_position);
}

HL_KERNEL void observe_noisy(const hl_car *m, const double *state, hl_rng *rng, double *obs) {
    double normal[2];
    hl_draw_normals(rng, normal);
    observe(m, state, rng, obs);
    obs[0] += m->sensor_noise * normal[0];
    obs[1] += m->sensor_noise * normal[1];
}

HL_CONTROL_TASK(hl_car_noisy, hl_car, 2, 2, 3, 2, start, prepare_noisy, move_noisy, observe_noisy,
                contains)

/* Convoluted: the meaning of the actions rotates from one band of velocity to the next. */

HL_KERNEL hl_effect move_convoluted(const hl_car *m, double *state, double action,
                                    const double *terms) {
    const double band = m->bands * (state[1] + m->max_speed) / (2 * m->max_speed);
    const int32_t whole = (int32_t)hl_clip(band, 0, m->bands + 1);
    return move(m, state, ((int32_t)action + whole) % 3, terms);
}

HL_CONTROL_TASK(hl_car_convoluted, hl_car, 2, 2, 3, 1, start, prepare, move_convoluted, observe,
                contains)

/* Irrelevant: a third sensor shows noise. */

HL_KERNEL void observe_irrelevant(const hl_car *m, const double *state, hl_rng *rng, double *obs) {
    observe(m, state, rng, obs);
    obs[2] = hl_draw_within(rng, m->irrelevant_range);
}

HL_CONTROL_TASK(hl_car_irrelevant, hl_car, 2, 3, 3, 1, start, prepare, move, observe_irrelevant,
                contains)

/* 4D: two axes, each walled at both ends. The actions are neutral, west, east, south and north. */

HL_KERNEL void start_4d(const hl_car *m, double *state, hl_rng *rng) {
    start(m, state, rng);
    state[2] = state[0];
    state[3] = 0;
}

HL_KERNEL void prepare_4d(const hl_car *m, const double *state, hl_rng *rng, double action,
                          double *terms) {
    prepare(m, state, rng, action, terms);
    prepare(m, state + 2, rng, action, terms + 1);
}

HL_KERNEL void move_axis(const hl_car *m, double *axis, bool back, bool forth, double slope) {
    accelerate(m, axis, (forth ? 1.0 : 0.0) - (back ? 1.0 : 0.0), slope);
    roll(m, axis);
    axis[1] = hl_min(axis[1], axis[0] >= m->max_position ? 0 : m->max_speed);
}

HL_KERNEL hl_effect move_4d(const hl_car *m, double *state, double action, const double *terms) {
    move_axis(m, state, action == 1, action == 2, terms[0]);
    move_axis(m, state + 2, action == 3, action == 4, terms[1]);
    return hl_pay(-1, hl_min(state[0], state[2]) >= m->goal_position);
}

HL_KERNEL void observe_4d(const hl_car *m, const double *state, hl_rng *rng, double *obs) {
    observe(m, state, rng, obs);
    observe(m, state + 2, rng, obs + 2);
}

HL_KERNEL bool contains_4d(const hl_car *m, const double *state) {
    return contains(m, state) && contains(m, state + 2);
}

HL_CONTROL_TASK(hl_car_4d, hl_car, 4, 4, 5, 2, start_4d, prepare_4d, move_4d, observe_4d,
                contains_4d)

/* Gymnasium's: observations are not scaled, and the goal asks for a velocity. */

HL_KERNEL void start_twin(const hl_car *m, double *state, hl_rng *rng) {
    hl_draw_as_numpy(rng, 1, state);
    state[0] = m->start_low + (m->start_high - m->start_low) * state[0];
    state[1] = 0;
}

HL_KERNEL hl_effect move_twin(const hl_car *m, double *state, double action, const double *terms) {
    move(m, state, action, terms);
    return hl_pay(-1, hl_min(state[0] - m->goal_position, state[1] - m->goal_velocity) >= 0);
}

HL_KERNEL void observe_twin(const hl_car *m, const double *state, hl_rng *rng, double *obs) {
    (void)m, (void)rng;
    obs[0] = state[0];
    obs[1] = state[1];
}

/* Users copy observations into the state, and float32 rounds a bound outwards. */
HL_KERNEL bool contains_twin(const hl_car *m, const double *state) {
    return (float)state[0] >= (float)m->min_position && (float)state[0] <= (float)m->max_position &&
           (float)fabs(state[1]) <= (float)m->max_speed;
}

HL_CONTROL_TASK(hl_car_twin, hl_car, 2, 2, 3, 1, start_twin, prepare, move_twin, observe_twin,
                contains_twin)
