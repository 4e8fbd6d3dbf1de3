/* The estimator: a Kalman filter for each reading, and a start without a bump. */

#ifndef HL_ESTIMATOR_H
#define HL_ESTIMATOR_H

#include "control/health.h"

/* Times what a limit was passed by: more is safer, and holds less near it. */
#define HL_RETREAT 1.5
#define HL_MOST_RETREAT 0.3 /* in half ranges of the log */
#define HL_REMEMBERED 200   /* paces in which a retreat fades to a third */

/* How far an unusual load would move a reading, or an integrating one in ten paces. */
static inline double hl_load_size(const hl_design *d, const hl_response *r, const double *x) {
    return (x[HL_LOAD] - r->usual_load) / (r->rate[r->order - 1] + 0.1 / d->pace);
}

/* How far, in all, the loads would be from their usual ones if the plant rested here. */
static inline double hl_strain(const hl_design *d, const hl_state *s, const double *signals) {
    double sum = 0, v[HL_INPUTS], x[HL_STATES];
    for (int o = 0; o < d->outputs; o++) {
        const hl_response *r = &d->response[o];
        hl_steady_inputs(r, signals, v);
        hl_rest(r, s->sensor[o].last, v, x);
        sum += pow(hl_load_size(d, r, x), 2);
    }
    for (int i = 0; i < d->actions; i++) sum += 1e-4 * pow(signals[i] - d->actuator[i].usual, 2);
    return sum;
}

/* Nobody said what is being applied, so take what would hold the readings: a compass search. */
static inline void hl_guess_actions(const hl_design *d, const hl_state *s, double *signals) {
    for (int i = 0; i < d->actions; i++) signals[i] = d->actuator[i].usual;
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
}

/* Start without a bump: the plant is taken to rest, under whatever load that needs.
 *
 * A sensor may still be waking, so readings unlike the log's must first be confirmed. Until then
 * the move is held, or is the log's usual one if none is known. */
static inline void hl_start(const hl_design *d, hl_state *s, double *signals) {
    double v[HL_INPUTS];
    int is_strange = 0;
    for (int o = 0; o < d->outputs; o++) is_strange |= fabs(s->sensor[o].last) > HL_FAMILIAR;
    for (int i = d->actions; i < d->signals; i++) is_strange |= fabs(signals[i]) > HL_FAMILIAR;
    const int waits = is_strange && s->doubts++ < HL_SPIKE;
    s->is_guess |= !s->has_move;
    if (s->is_guess && !waits) hl_guess_actions(d, s, signals);
    for (int i = 0; i < d->actions && !s->has_move; i++) {
        const hl_actuator *a = &d->actuator[i];
        s->move[i] = a->centre + a->scale * (waits ? a->usual : signals[i]);
    }
    s->has_move = 1;
    if (waits) return;
    for (int i = 0; i < d->signals; i++)
        for (int k = 0; k < HL_MEMORY; k++) s->history.samples[i][k] = signals[i];
    for (int n = 0; n < d->actions * HL_KNOTS; n++) s->plan[n] = signals[n / HL_KNOTS];
    for (int o = 0; o < d->outputs; o++) {
        hl_steady_inputs(&d->response[o], signals, v);
        hl_begin(&d->response[o], &s->estimate[o], s->sensor[o].last, v);
        s->load[o].now = s->load[o].lately = hl_load_size(d, &d->response[o], s->estimate[o].x);
    }
    for (int o = 0; o < d->outputs; o++) hl_watch(d, s, o);
    s->has_begun = 1, s->is_guess = 0, s->outside = INFINITY;
}

/* Once a load has carried a reading past a limit, keep far enough back to bear its like again. */
static inline void hl_back_off(const hl_design *d, const hl_aim *aim, double before, double reading,
                               hl_retreat *retreat) {
    const double was = fmax(before - aim->ceiling, aim->floor - before) - aim->margin;
    const double past = fmax(reading - aim->ceiling, aim->floor - reading) - aim->margin;
    const double most = fmin(HL_MOST_RETREAT, (aim->ceiling - aim->floor) / 4);
    retreat->size *= 1 - 1 / (HL_REMEMBERED * d->pace);
    if (past <= 0) retreat->earlier = retreat->size, retreat->is_armed = 1;
    if (was > 0 && past > 0 && retreat->is_armed) /* one reading alone may be a spike */
        retreat->size =
            hl_clip(retreat->earlier + HL_RETREAT * fmax(was, past), retreat->size, most);
}

/* Bring an output's filter up to its latest reading, or past it if that is not to be believed. */
static inline void hl_follow(const hl_design *d, hl_state *s, int o, const double *readings) {
    const hl_response *r = &d->response[o];
    hl_estimate *e = &s->estimate[o];
    hl_health *health = &s->sensor[o];
    double v[HL_INPUTS], slope;
    hl_arrived(r, &s->history, v);
    hl_predict(r, e, v);
    const double expected = hl_reading(r, e->x[0], &slope), before = health->last;
    const int verdict = hl_screen(d, &d->sensor[o], readings, &expected, health);
    if (verdict == HL_LEAPT) hl_begin(r, e, health->last, v);
    if (!hl_is_stuck(d, s, o, health->last == before, v) && verdict == HL_SOUND)
        hl_correct(r, e, health->last, r->noise);
    hl_back_off(d, &d->aim[o], before, health->last, &s->retreat[o]);
    hl_load *load = &s->load[o];
    if (health->last != before) load->now = hl_load_size(d, r, e->x);
    load->lately += (load->now - load->lately) / (HL_FORGIVEN * d->pace);
}

/* Take in a sample's readings. Returns an error if the model can no longer stand in for one. */
static inline int hl_observe(const hl_design *d, hl_state *s, const double *readings) {
    double signals[HL_SIGNALS], outside = 0;
    int faults = 0;
    s->history.now++;
    for (int i = 0; i < d->signals; i++) {
        hl_health *health = &s->disturbance[i];
        signals[i] = i < d->actions ? hl_scaled(&d->actuator[i], s->move[i]) : health->last;
        s->history.samples[i][s->history.now % HL_MEMORY] = signals[i];
        if (i < d->actions) {
            outside += fmax(0, fabs(signals[i]) - 1);
            continue;
        }
        hl_screen(d, &d->disturbance[i], readings, s->has_begun ? &signals[i] : NULL, health);
        signals[i] = health->last;
        if (health->faults > faults) faults = health->faults, s->culprit = d->disturbance[i].place;
    }
    /* Outside the log an action may do nothing, as a pump does at a low speed. */
    s->is_nearing = outside < s->outside;
    s->outside = fmin(outside, s->outside);
    for (int o = 0; o < d->outputs; o++) {
        const hl_health *health = &s->sensor[o];
        if (s->has_begun)
            hl_follow(d, s, o, readings);
        else
            hl_screen(d, &d->sensor[o], readings, NULL, &s->sensor[o]);
        if (health->faults > faults) faults = health->faults, s->culprit = d->sensor[o].place;
    }
    if (!s->has_begun && !faults) hl_start(d, s, signals);
    if (faults > HL_PATIENCE || !s->has_move) return HL_FAULTY_READING;
    for (int o = 0; o < d->outputs; o++) {
        s->culprit = d->sensor[o].place;
        if (s->spell[o].overdue > hl_patience(&d->aim[o])) return HL_STUCK_READING;
    }
    return HL_MOVED;
}

#endif
