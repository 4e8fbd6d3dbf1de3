/* The estimator: a Kalman filter for each reading, and a start without a bump. */

#ifndef HL_ESTIMATOR_H
#define HL_ESTIMATOR_H

#include "control/design.h"

/* ---- Functions ---- */

/* Judge a reading against what was expected, and note it if it is sound. Returns 0 for a fault,
 * 1 for a sound reading, and 2 for one that has leapt and stayed. */
static inline int hl_screen(const hl_design *d, const hl_sensor *sensor, const double *readings,
                            const double *expected, hl_health *health) {
    const double raw = readings[sensor->place], value = (raw - sensor->centre) / sensor->scale;
    const double leap =
        expected ? fmin(fabs(value - *expected), fabs(value - health->last)) : HL_FAR;
    int is_sound = fabs(value) < HL_FAR, has_leapt = expected && leap > sensor->leap;
    for (int i = 0; i < HL_CODES && is_sound && leap > 0.1; i++)
        is_sound = d->codes[i] == 0 || fabs(raw - d->codes[i]) > 1e-7 * fabs(raw);
    const int is_outside = fabs(value) > fmax(HL_FAMILIAR, sensor->leap);
    if (!is_sound || (has_leapt && (is_outside || health->faults < HL_SPIKE))) {
        health->faults += health->faults <= HL_PATIENCE;
        return 0;
    }
    health->last = value, health->faults = 0;
    return 1 + has_leapt;
}

/* How far, in all, the loads would be from their usual ones if the plant rested here. */
static inline double hl_strain(const hl_design *d, const hl_state *s, const double *signals) {
    double sum = 0, v[HL_INPUTS], x[HL_STATES];
    for (int o = 0; o < d->outputs; o++) {
        const hl_response *r = &d->response[o];
        const double rate = r->rate[r->order - 1] + 0.1 / d->pace;
        hl_steady_inputs(r, signals, v);
        hl_rest(r, s->sensor[o].last, v, x);
        sum += pow((x[HL_LOAD] - r->usual_load) / rate, 2);
    }
    for (int i = 0; i < d->actions; i++) sum += 1e-4 * pow(signals[i] - d->actuator[i].usual, 2);
    return sum;
}

/* Nobody said what is being applied, so take what would hold the readings: a compass search. */
static inline void hl_guess_move(const hl_design *d, hl_state *s, double *signals) {
    for (int i = 0; i < d->actions; i++) {
        const hl_actuator *a = &d->actuator[i];
        signals[i] = hl_clip(a->usual, hl_scaled(a, a->low), hl_scaled(a, a->high));
    }
    double least = hl_strain(d, s, signals), step = 0.5;
    for (int pass = 0; pass < 200 && step > 1e-4; pass++) {
        const double before = least;
        for (int way = 0; way < 2 * d->actions; way++) {
            const hl_actuator *a = &d->actuator[way / 2];
            const double was = signals[way / 2], tried = was + (way % 2 ? step : -step);
            signals[way / 2] = hl_clip(tried, hl_scaled(a, a->low), hl_scaled(a, a->high));
            const double strain = hl_strain(d, s, signals);
            if (strain >= least - 1e-9)
                signals[way / 2] = was;
            else
                least = strain;
        }
        if (least == before) step /= 2;
    }
    for (int i = 0; i < d->actions; i++) {
        const hl_actuator *a = &d->actuator[i];
        s->move[i] = hl_clip(a->centre + a->scale * signals[i], a->low, a->high);
    }
    s->has_move = 1;
}

/* Start without a bump: the plant is taken to rest, under whatever load that needs. */
static inline void hl_start(const hl_design *d, hl_state *s, double *signals) {
    double v[HL_INPUTS];
    if (!s->has_move) hl_guess_move(d, s, signals);
    for (int i = 0; i < d->signals; i++)
        for (int k = 0; k < HL_MEMORY; k++) s->history.samples[i][k] = signals[i];
    for (int n = 0; n < d->actions * HL_KNOTS; n++) s->plan[n] = signals[n / HL_KNOTS];
    for (int o = 0; o < d->outputs; o++) {
        hl_steady_inputs(&d->response[o], signals, v);
        hl_begin(&d->response[o], &s->estimate[o], s->sensor[o].last, v);
    }
    s->has_begun = 1;
}

/* Take in a sample's readings. Returns the longest run of faults in any. */
static inline int hl_observe(const hl_design *d, hl_state *s, const double *readings) {
    double signals[HL_SIGNALS], v[HL_INPUTS], slope;
    int faults = 0, is_strange = 0;
    s->history.now++;
    for (int i = 0; i < d->signals; i++) {
        hl_health *health = &s->disturbance[i];
        signals[i] = i < d->actions ? hl_scaled(&d->actuator[i], s->move[i]) : health->last;
        s->history.samples[i][s->history.now % HL_MEMORY] = signals[i];
        if (i < d->actions) continue;
        hl_screen(d, &d->disturbance[i], readings, s->has_begun ? &signals[i] : NULL, health);
        signals[i] = health->last;
        if (health->faults > faults) faults = health->faults, s->culprit = d->disturbance[i].place;
    }
    for (int o = 0; o < d->outputs; o++) {
        const hl_response *r = &d->response[o];
        hl_estimate *e = &s->estimate[o];
        hl_health *health = &s->sensor[o];
        if (s->has_begun) {
            hl_arrived(r, &s->history, v);
            hl_predict(r, e, v);
            const double expected = hl_reading(r, e->x[0], &slope);
            const int verdict = hl_screen(d, &d->sensor[o], readings, &expected, health);
            if (verdict == 1) hl_correct(r, e, health->last);
            if (verdict == 2) hl_begin(r, e, health->last, v);
        } else {
            hl_screen(d, &d->sensor[o], readings, NULL, health);
            is_strange |= fabs(health->last) > HL_FAMILIAR;
        }
        if (health->faults > faults) faults = health->faults, s->culprit = d->sensor[o].place;
    }
    /* A sensor may still be waking, so a known move is held until a strange start is confirmed. */
    const int waits = is_strange && s->has_move && s->history.now <= HL_SPIKE;
    if (!s->has_begun && !faults && !waits) hl_start(d, s, signals);
    return faults;
}

#endif
