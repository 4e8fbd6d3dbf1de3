/* The optimiser, which improves the plan anew from the estimated states.
 *
 * The plan is a few steady moves, ever longer. Every aim is a row: a quantity, linear in the
 * changes to the plan, that pays for the square of its distance from an interval. */

#ifndef HL_OPTIMISER_H
#define HL_OPTIMISER_H

#include "control/design.h"

#define HL_FIRM 1e6 /* the weight of a bound or a rate */
/* Moves are priced by the slope of their curve, but by no less, or they would roam. */
#define HL_FLATTEST 0.4

static inline hl_row *hl_new_row(const hl_design *d, hl_state *s, double value, double low,
                                 double high, double weight) {
    hl_row *row = &s->row[s->rows++];
    row->value = value, row->low = low, row->high = high, row->weight = weight, row->side = 0;
    memset(row->slope, 0, sizeof(double) * HL_KNOTS * (unsigned)d->actions);
    return row;
}

/* The price of each move, its rate and its bounds. */
static inline void hl_action_rows(const hl_design *d, hl_state *s, int i) {
    const hl_actuator *a = &d->actuator[i];
    double before = hl_scaled(a, hl_clip(s->move[i], a->low, a->high)), steepness = 1;
    if (a->output >= 0) hl_input(&d->response[a->output], a->input, before, &steepness);
    if (steepness < HL_FLATTEST) steepness = HL_FLATTEST;
    for (int k = 0, n = i * HL_KNOTS; k < HL_KNOTS; k++, n++) {
        const double time = k ? d->knots[k] - d->knots[k - 1] : d->hold;
        const double most = a->rate * time / a->scale;
        const double price = a->effort * steepness * steepness * d->pace / time;
        for (int firm = 0; firm <= (most < HL_FAR); firm++) {
            hl_row *row = firm ? hl_new_row(d, s, s->plan[n] - before, -most, most, HL_FIRM)
                               : hl_new_row(d, s, s->plan[n] - before, 0, 0, price);
            row->slope[n] = 1;
            if (k) row->slope[n - 1] = -1;
        }
        before = s->plan[n];
        hl_new_row(d, s, before, hl_scaled(a, a->low), hl_scaled(a, a->high), HL_FIRM)->slope[n] =
            1;
    }
}

/* A prediction of one output under the plan, with its derivatives by each move. */
typedef struct {
    double x[HL_STATES], by[HL_UNKNOWNS][HL_ORDER];
    double planned[HL_INPUTS][HL_KNOTS], steepness[HL_INPUTS][HL_KNOTS];
    int time, begun; /* how many moves have had any effect */
} hl_forecast;

/* Move a forecast on by 2^stride samples, with each input at its mean over that time. */
static inline void hl_foresee(const hl_design *d, const hl_state *s, const hl_response *r,
                              int stride, hl_forecast *f) {
    const double length = 1 << stride;
    double v[HL_INPUTS], share[HL_INPUTS][HL_KNOTS];
    int first[HL_INPUTS] = {0}, end[HL_INPUTS] = {0};
    hl_slopes slopes;
    for (int j = 0; j < r->inputs; j++) {
        const double from = f->time - r->delay[j], to = from + length;
        int k = 0;
        v[j] = from < 0 ? hl_past(r, j, &s->history, to < 0 ? -to : 0, -from) / length : 0;
        while (d->knots[k + 1] <= from) k++;
        for (first[j] = k; k < HL_KNOTS && d->knots[k] < to; k++) {
            share[j][k] =
                (hl_clip(to, 0, d->knots[k + 1]) - hl_clip(from, d->knots[k], to)) / length;
            v[j] += share[j][k] * f->planned[j][k];
        }
        end[j] = r->source[j] < d->actions ? k : 0;
        if (end[j] > f->begun) f->begun = end[j];
    }
    hl_advance(r, stride, f->x, v, f->begun ? &slopes : NULL);
    for (int i = 0; i < d->actions; i++) {
        for (int n = i * HL_KNOTS; n < i * HL_KNOTS + f->begun; n++) {
            double next[HL_ORDER] = {0};
            hl_add_product(next, f->by[n], (const double *)slopes.state);
            memcpy(f->by[n], next, sizeof next);
        }
    }
    for (int j = 0; j < r->inputs; j++)
        for (int k = first[j]; k < end[j]; k++)
            hl_add(f->by[r->source[j] * HL_KNOTS + k], share[j][k] * f->steepness[j][k],
                   slopes.input[j]);
    f->time += 1 << stride;
}

/* Walk to a time in the longest strides that the response allows, up to `most` samples each. */
static inline void hl_walk(const hl_design *d, const hl_state *s, const hl_response *r, int time,
                           int most, hl_forecast *f) {
    while (f->time < time) {
        int stride = 0;
        while (stride + 1 < r->strides && 2 << stride <= most && f->time + (2 << stride) <= time)
            stride++;
        hl_foresee(d, s, r, stride, f);
    }
}

/* The target and the limits of one output. The target bears on x[0] + damping dx[0]/dt. */
static inline void hl_output_rows(const hl_design *d, hl_state *s, int o) {
    const hl_response *r = &d->response[o];
    const hl_aim *aim = &d->aim[o];
    const int unknowns = d->actions * HL_KNOTS;
    const int has_limit = aim->ceiling < 1e5 || aim->floor > -1e5;
    const double low = hl_state_of(r, aim->floor + s->retreat[o].size);
    const double high = hl_state_of(r, aim->ceiling - s->retreat[o].size);
    const double target = hl_clip(hl_state_of(r, s->targets[o]), low, high);
    hl_forecast f;
    f.time = f.begun = 0;
    memcpy(f.x, s->estimate[o].x, sizeof f.x);
    memset(f.by, 0, sizeof f.by[0] * (unsigned)unknowns);
    for (int j = 0; j < r->inputs; j++) {
        const double latest = s->disturbance[r->source[j]].last;
        for (int k = 0, i = r->source[j]; k < HL_KNOTS; k++) {
            const double value = i < d->actions ? s->plan[i * HL_KNOTS + k] : latest;
            f.planned[j][k] = hl_input(r, j, value, &f.steepness[j][k]);
        }
    }
    hl_walk(d, s, r, aim->lead, aim->lead / 12, &f);
    for (int p = 1; p <= HL_POINTS; p++) {
        const int length = d->times[p] - d->times[p - 1];
        const double lean = d->damping / length, weight = length / d->pace, was = f.x[0];
        double before[HL_UNKNOWNS];
        for (int n = 0; n < unknowns; n++) before[n] = f.by[n][0];
        hl_walk(d, s, r, aim->lead + d->times[p], length, &f);
        if (aim->target >= 0) {
            hl_row *row = hl_new_row(d, s, f.x[0] + lean * (f.x[0] - was), target, target, weight);
            for (int n = 0; n < unknowns; n++)
                row->slope[n] = f.by[n][0] + lean * (f.by[n][0] - before[n]);
        }
        if (has_limit) { /* soft where a move can do little yet, or noise would cause great ones */
            const double reach = hl_clip(d->times[p] / aim->pace, 0, 1);
            hl_row *row = hl_new_row(d, s, f.x[0], low, high, weight * d->caution * reach * reach);
            for (int n = 0; n < unknowns; n++) row->slope[n] = f.by[n][0];
        }
    }
}

static inline double hl_excess(const hl_row *row, double step) {
    const double value = row->value + step * row->change;
    return value - hl_clip(value, row->low, row->high);
}

/* Solve hessian * x = b in place, by Cholesky's method. */
static inline void hl_solve(hl_state *s, int n, double *b) {
    for (int i = 0; i < n; i++) {
        for (int k = 0; k <= i; k++) {
            double sum = s->hessian[i][k];
            for (int m = 0; m < k; m++) sum -= s->factor[i][m] * s->factor[k][m];
            s->factor[i][k] = k < i ? sum * s->factor[k][k] : 1 / sqrt(sum > 1e-12 ? sum : 1e-12);
        }
        for (int k = 0; k < i; k++) b[i] -= s->factor[i][k] * b[k];
        b[i] *= s->factor[i][i];
    }
    for (int i = n - 1; i >= 0; i--) {
        b[i] *= s->factor[i][i];
        for (int k = 0; k < i; k++) b[k] -= s->factor[i][k] * b[i];
    }
}

/* The best step along the rows' changes. The cost's derivative is piecewise linear, and rises. */
static inline double hl_line_search(const hl_state *s) {
    double step = 1, low = 0, high = 1;
    for (int pass = 0; pass < 30; pass++) {
        double slope = 0, curvature = 0;
        for (const hl_row *row = s->row; row < s->row + s->rows; row++) {
            const double excess = hl_excess(row, step);
            slope += row->weight * row->change * excess;
            if (excess != 0) curvature += row->weight * row->change * row->change;
        }
        if (!(fabs(slope) > 1e-7 * curvature) || (slope < 0 && step == 1)) break;
        if (slope < 0) low = step;
        if (slope > 0) high = step;
        step -= slope / curvature;
        if (!(low < step && step < high)) step = (low + high) / 2;
    }
    return step;
}

/* Newton's method on the rows that pay, until those stay the same. */
static inline void hl_minimise(hl_state *s, int n, double *change) {
    for (int i = 0; i < n; i++) memset(s->hessian[i], 0, sizeof(double) * (unsigned)n);
    for (int pass = 0, is_done = 0; pass < 3 * n; pass++) {
        double direction[HL_UNKNOWNS];
        memset(direction, 0, sizeof(double) * (unsigned)n);
        for (hl_row *row = s->row; row < s->row + s->rows; row++) {
            row->change = 0;
            const double excess = hl_excess(row, 0);
            const int side = excess != 0 || row->low == row->high;
            for (int i = 0; i < n && side != row->side; i++) {
                const double part = (side - row->side) * row->weight * row->slope[i];
                for (int k = 0; k <= i && part != 0; k++) s->hessian[i][k] += part * row->slope[k];
            }
            is_done &= side == row->side;
            row->side = side;
            for (int i = 0; i < n && side; i++)
                direction[i] -= row->weight * excess * row->slope[i];
        }
        if (is_done) return;
        hl_solve(s, n, direction);
        for (hl_row *row = s->row; row < s->row + s->rows; row++)
            for (int i = 0; i < n; i++) row->change += row->slope[i] * direction[i];
        const double step = hl_line_search(s);
        for (hl_row *row = s->row; row < s->row + s->rows; row++) row->value += step * row->change;
        for (int i = 0; i < n; i++) change[i] += step * direction[i];
        is_done = step == 1;
    }
}

/* Gauss and Newton's method, from the last plan. A linear model needs one round. */
static inline void hl_plan(const hl_design *d, hl_state *s) {
    const int n = d->actions * HL_KNOTS;
    int is_linear = 1;
    for (int o = 0; o < d->outputs; o++)
        for (int j = 0; j < d->response[o].inputs; j++)
            is_linear &= !d->response[o].units && !d->response[o].input_is_curved[j];
    for (int pass = 0; pass < 4; pass++) {
        double change[HL_UNKNOWNS] = {0}, largest = 0;
        s->rows = 0;
        for (int i = 0; i < d->actions; i++) hl_action_rows(d, s, i);
        for (int o = 0; o < d->outputs; o++) hl_output_rows(d, s, o);
        hl_minimise(s, n, change);
        for (int i = 0; i < n; i++) largest = fmax(largest, fabs(change[i]));
        const double trust = 0.8 / (1 << pass); /* it shrinks, so that no curve makes a cycle */
        const double step = is_linear || largest < trust ? 1 : trust / largest;
        for (int i = 0; i < n; i++) s->plan[i] += step * change[i];
        if (is_linear || largest < 0.1) break;
    }
}

#endif
