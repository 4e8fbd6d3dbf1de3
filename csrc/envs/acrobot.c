/* The twin of Gymnasium's Acrobot-v1, by the equations in Sutton and Barto's book. */
#include "control.h"
#include "pcg.h"
#include "tasks.h"

enum { SHOULDER, ELBOW, SHOULDER_SPIN, ELBOW_SPIN, DIM };

HL_KERNEL void start(const hl_acrobot *m, double *state, hl_rng *rng) {
    hl_draw_as_numpy(rng, DIM, state);
    for (int d = 0; d < DIM; d++) {
        const double drawn = m->start_low + (m->start_high - m->start_low) * state[d];
        /* Gymnasium rounds it to float32. Veltkamp's split does so too, and vectorises. */
        const double split = drawn * (0x1p29 + 1);
        state[d] = split - (split - drawn);
    }
}

/* The rate of change of `state + time * along`, in the book's terms. */
HL_KERNEL void slope(const hl_acrobot *m, const double *state, double time, const double *along,
                     double torque, double *rate) {
    const hl_angle shoulder = hl_sincos(state[SHOULDER] + time * along[SHOULDER]);
    const hl_angle elbow = hl_sincos(state[ELBOW] + time * along[ELBOW]);
    const double w1 = state[SHOULDER_SPIN] + time * along[SHOULDER_SPIN];
    const double w2 = state[ELBOW_SPIN] + time * along[ELBOW_SPIN];

    const double inner = m->mass1 * m->centre1 * m->centre1 + m->inertia;
    const double outer = m->mass2 * m->centre2 * m->centre2 + m->inertia;
    const double coupling = m->mass2 * m->length1 * m->centre2;
    const double d1 = inner + outer + m->mass2 * m->length1 * m->length1 + 2 * coupling * elbow.cos;
    const double d2 = outer + coupling * elbow.cos;
    const double phi2 =
        m->mass2 * m->centre2 * m->gravity * (shoulder.sin * elbow.cos + shoulder.cos * elbow.sin);
    const double phi1 =
        (m->mass1 * m->centre1 + m->mass2 * m->length1) * m->gravity * shoulder.sin -
        coupling * elbow.sin * w2 * (w2 + 2 * w1) + phi2;
    const double drive = torque - coupling * elbow.sin * w1 * w1 - phi2;

    /* Cramer's rule needs one division. */
    const double inverse = 1 / (d1 * outer - d2 * d2);
    rate[SHOULDER] = w1;
    rate[ELBOW] = w2;
    rate[SHOULDER_SPIN] = -(d2 * drive + outer * phi1) * inverse;
    rate[ELBOW_SPIN] = (d1 * drive + d2 * phi1) * inverse;
}

/* A step is one of the fourth-order Runge-Kutta method. Its first two slopes are the terms. */
HL_KERNEL void prepare(const hl_acrobot *m, const double *state, hl_rng *rng, double action,
                       double *terms) {
    (void)rng;
    slope(m, state, 0, state, action - 1, terms);
    slope(m, state, m->dt / 2, terms, action - 1, terms + DIM);
}

HL_KERNEL hl_effect move(const hl_acrobot *m, double *state, double action, const double *terms) {
    const double *k1 = terms, *k2 = terms + DIM;
    double k3[DIM], k4[DIM];
    slope(m, state, m->dt / 2, k2, action - 1, k3);
    slope(m, state, m->dt, k3, action - 1, k4);
    for (int d = 0; d < DIM; d++) state[d] += m->dt / 6 * (k1[d] + 2 * (k2[d] + k3[d]) + k4[d]);

    state[SHOULDER] = hl_wrap(state[SHOULDER]);
    state[ELBOW] = hl_wrap(state[ELBOW]);
    state[SHOULDER_SPIN] = hl_clip(state[SHOULDER_SPIN], -m->max_speed1, m->max_speed1);
    state[ELBOW_SPIN] = hl_clip(state[ELBOW_SPIN], -m->max_speed2, m->max_speed2);

    const hl_angle shoulder = hl_sincos(state[SHOULDER]), elbow = hl_sincos(state[ELBOW]);
    const double height = shoulder.sin * elbow.sin - shoulder.cos * elbow.cos - shoulder.cos;
    return hl_pay(height > 1 ? 0.0 : -1.0, height > 1);
}

HL_KERNEL void observe(const hl_acrobot *m, const double *state, hl_rng *rng, double *obs) {
    (void)m, (void)rng;
    const hl_angle shoulder = hl_sincos(state[SHOULDER]), elbow = hl_sincos(state[ELBOW]);
    obs[0] = shoulder.cos;
    obs[1] = shoulder.sin;
    obs[2] = elbow.cos;
    obs[3] = elbow.sin;
    obs[4] = state[SHOULDER_SPIN];
    obs[5] = state[ELBOW_SPIN];
}

HL_KERNEL bool contains(const hl_acrobot *m, const double *state) {
    return hl_moderate(state, DIM) && (float)fabs(state[SHOULDER_SPIN]) <= (float)m->max_speed1 &&
           (float)fabs(state[ELBOW_SPIN]) <= (float)m->max_speed2;
}

HL_CONTROL_TASK(hl_acrobot_twin, hl_acrobot, DIM, 6, 3, 2 * DIM, start, prepare, move, observe,
                contains)
