/* Model predictive control: a Kalman filter for each reading, and a plan that is improved anew.
 *
 * The plan is a few steady moves, ever longer. Every aim is a row: a quantity, linear in the
 * changes to the plan, that pays for the square of its distance from an interval. Whatever the plan
 * says, the move that is made is clipped to its bounds and rate. Nothing is allocated. */

#ifndef HL_SOLVER_H
#define HL_SOLVER_H

#include "model/response.h"

#ifndef HL_ACTIONS
#define HL_ACTIONS 6
#define HL_OUTPUTS 8   /* readings with a target or a limit */
#define HL_SIGNALS 16  /* actions, and then measured disturbances */
#define HL_MEMORY 4096 /* samples of each that are kept: a power of two past the longest delay */
#endif
#define HL_POINTS 40 /* times at which a plan is judged */
#define HL_KNOTS 10  /* moves in a plan */
#define HL_CODES 96
#define HL_UNKNOWNS (HL_KNOTS * HL_ACTIONS)
#define HL_ROWS (2 * HL_POINTS * HL_OUTPUTS + 3 * HL_UNKNOWNS)
#define HL_PATIENCE 5 /* faulty readings in a row that are bridged by the model */
#define HL_SPIKE 2    /* readings in a row after which a leap within the log's range is believed */
#define HL_FAR 21     /* in half ranges of the log from its middle: no true value lies beyond */
#define HL_FAMILIAR 1.2 /* likewise: a reading within it is like those of the log */
#define HL_FIRM 1e6     /* the weight of a bound or a rate */
/* Moves are priced by the slope of their curve, but by no less, or they would roam. */
#define HL_FLATTEST 0.4

enum { HL_MOVED, HL_FAULTY_READING, HL_FAULTY_TARGET, HL_FAULTY_ACTION, HL_NO_PLAN };

typedef struct {
    int place;            /* in the array of readings */
    double centre, scale; /* the log's middle, and half its range */
    double leap;          /* scaled: a change in one sample that is not to be believed at once */
} hl_sensor;

typedef struct {
    double centre, scale, low, high, rate; /* in the log's units */
    double usual, effort; /* scaled: its mean in the log, and the price of a move */
    int output, input;    /* where its curve is, or -1 */
} hl_actuator;

typedef struct {
    int target, lead;      /* its place among the targets or -1; samples before a move shows */
    double least, most;    /* the targets that may be set, in the log's units */
    double floor, ceiling; /* scaled limits, with their margin */
    double pace;           /* samples that its response takes */
} hl_aim;

typedef struct {
    int actions, signals, outputs;
    int hold;                 /* samples from one plan to the next */
    int times[HL_POINTS + 1]; /* counted from an output's lead */
    int knots[HL_KNOTS + 1];  /* when each move starts */
    double pace;              /* samples that a response takes */
    double damping;           /* the time constant with which errors should fade */
    double caution;           /* the weight of a limit, against that of a target */
    float codes[HL_CODES];    /* numbers that instruments write for a fault */
    hl_actuator actuator[HL_ACTIONS];
    hl_sensor disturbance[HL_SIGNALS], sensor[HL_OUTPUTS];
    hl_aim aim[HL_OUTPUTS];
    hl_response response[HL_OUTPUTS];
} hl_design;

typedef struct {
    unsigned now;
    double samples[HL_SIGNALS][HL_MEMORY];
} hl_history;

typedef struct {
    double last; /* its last sound reading, scaled */
    int faults;  /* in a row since then */
} hl_health;

typedef struct {
    double value, low, high, weight, slope[HL_UNKNOWNS];
    double change; /* along the direction that is being tried */
    int side;      /* 1 if it pays now */
} hl_row;

typedef struct {
    int has_begun, has_move, wait;
    int culprit;             /* the place of the reading or the target that an error is about */
    double move[HL_ACTIONS]; /* the last that was made or applied, in the log's units */
    double targets[HL_OUTPUTS], plan[HL_UNKNOWNS];
    hl_health disturbance[HL_SIGNALS], sensor[HL_OUTPUTS];
    hl_estimate estimate[HL_OUTPUTS];
    hl_history history;
    int rows; /* the rest is working space */
    hl_row row[HL_ROWS];
    double hessian[HL_UNKNOWNS][HL_UNKNOWNS], factor[HL_UNKNOWNS][HL_UNKNOWNS];
} hl_state;

/* ---- Functions ---- */

/* The sum of an input over the past, between two numbers of samples ago. */
static inline double hl_past(const hl_response *r, int j, const hl_history *h, double recent,
                             double early) {
    double sum = 0, slope;
    for (unsigned k = (unsigned)recent; k < early; k++) {
        const double share = (k + 1 < early ? k + 1 : early) - (k > recent ? k : recent);
        sum += share * hl_input(r, j, h->samples[r->source[j]][(h->now - k) % HL_MEMORY], &slope);
    }
    return sum;
}

/* The inputs that reached a response during the last sample. */
static inline void hl_arrived(const hl_response *r, const hl_history *h, double *v) {
    for (int j = 0; j < r->inputs; j++) v[j] = hl_past(r, j, h, r->delay[j], r->delay[j] + 1);
}

static inline void hl_steady_inputs(const hl_response *r, const double *signals, double *v) {
    double slope;
    for (int j = 0; j < r->inputs; j++) v[j] = hl_input(r, j, signals[r->source[j]], &slope);
}

static inline double hl_scaled(const hl_actuator *a, double action) {
    return (action - a->centre) / a->scale;
}

/* ---- The optimiser ---- */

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
    const double low = hl_state_of(r, aim->floor), high = hl_state_of(r, aim->ceiling);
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

/* ---- The estimator ---- */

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

/* ---- What a program calls ---- */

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
        if (fabs(actions[i] - s->move[i]) > 0.01 * d->actuator[i].scale) s->wait = 0;
        s->move[i] = actions[i];
    }
    s->has_move = 1;
    return HL_MOVED;
}

/* One sample. The result is `s->move`, if `s->has_move`. After an error it is the last one. */
static inline int hl_decide(const hl_design *d, hl_state *s, const double *readings,
                            const double *targets) {
    const int faults = hl_observe(d, s, readings);
    for (int i = 0; i < d->actions; i++)
        s->move[i] = hl_clip(s->move[i], d->actuator[i].low, d->actuator[i].high);
    if (faults > HL_PATIENCE || !s->has_move) return HL_FAULTY_READING;
    if (!s->has_begun) return HL_MOVED;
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
