/* Model predictive control, as a program calls it. Whatever the plan says, the move that is made is
 * clipped to its bounds and rate. */

#ifndef HL_SOLVER_H
#define HL_SOLVER_H

#include "control/estimator.h"
#include "control/optimiser.h"

static inline void hl_reset(hl_state *s) { memset(s, 0, sizeof *s); }

/* Say what was really applied since the last step. */
static inline int hl_override(const hl_design *d, hl_state *s, const double *actions) {
    for (int i = 0; i < d->actions; i++) {
        const hl_actuator *a = &d->actuator[i];
        const double outside = fabs(actions[i] - hl_clip(actions[i], a->low, a->high));
        s->culprit = i;
        if (!(outside <= a->high - a->low || fabs(hl_scaled(a, actions[i])) < 3))
            return HL_FAULTY_ACTION;
    }
    for (int i = 0; i < d->actions; i++) {
        if (fabs(actions[i] - s->move[i]) > 0.01 * d->actuator[i].scale) {
            s->wait = s->is_guess = 0;
            for (int o = 0; o < d->outputs; o++) s->retreat[o].is_armed = 0;
        }
        s->move[i] = actions[i];
    }
    s->has_move = 1;
    return HL_MOVED;
}

/* One sample. The result is `s->move`, if `s->has_move`. After an error it is the last one. */
static inline int hl_decide(const hl_design *d, hl_state *s, const double *readings,
                            const double *targets) {
    const int status = hl_observe(d, s, readings);
    for (int i = 0; i < d->actions; i++)
        s->move[i] = hl_clip(s->move[i], d->actuator[i].low, d->actuator[i].high);
    if (status || !s->has_begun) return status;
    for (int o = 0; o < d->outputs; o++) {
        const hl_aim *aim = &d->aim[o];
        if (aim->target < 0) continue;
        const double target = targets[aim->target];
        s->culprit = aim->target;
        if (!(aim->least <= target && target <= aim->most)) return HL_FAULTY_TARGET;
        const double scaled = (target - d->sensor[o].centre) / d->sensor[o].scale;
        if (fabs(scaled - s->targets[o]) > 0.01) s->wait = 0;
        s->targets[o] = scaled;
    }
    if (s->wait-- == 0) {
        hl_plan(d, s);
        s->wait = d->hold - 1;
    }
    for (int n = 0; n < d->actions * HL_KNOTS; n++) {
        if (fabs(s->plan[n]) < 1e6) continue;
        s->has_begun = s->wait = 0; /* the arithmetic broke down, so start afresh */
        return HL_NO_PLAN;
    }
    for (int i = 0; i < d->actions; i++) {
        const hl_actuator *a = &d->actuator[i];
        const double wanted =
            hl_clip(a->centre + a->scale * s->plan[i * HL_KNOTS], a->low, a->high);
        s->move[i] = hl_clip(wanted, s->move[i] - a->rate, s->move[i] + a->rate);
    }
    return HL_MOVED;
}

#endif
