#include "model/identify.h"

#define FIRST_DOUBT 0.25 /* the variance of each state as an episode begins */
#define LOAD_DOUBT 0.02  /* the least standard deviation of the load then */
#define SETTLED 1e-5     /* a relative change of the gains below which a linear filter is steady */
#define CALM 12
#define LONGEST_BEND 0.25 /* of its main lag: the longest stride over which units are steady */

typedef double square[HL_ORDER][HL_ORDER];

/* Integrate the log slopes, which are spread evenly along the curve so that a steep part has its
 * share. Returns whether it bends. */
static int fill_curve(const double *bends, double curve[2][HL_CURVE]) {
    int is_curved = 0;
    for (int k = 0; k < HL_BENDS; k++) is_curved |= bends[k] != 0;
    if (!is_curved) return 0;
    for (int i = 1; i < HL_CURVE; i++) {
        const double at = (i - 0.5) * (HL_BENDS - 1) / (HL_CURVE - 1);
        const int k = (int)at;
        const double run = 1 / (1 + exp(bends[k] + (bends[k + 1] - bends[k]) * (at - k)));
        curve[0][i] = curve[0][i - 1] + run, curve[1][i] = curve[1][i - 1] + (1 - run);
    }
    for (int axis = 0; axis < 2; axis++)
        for (int i = 0; i < HL_CURVE; i++)
            curve[axis][i] = 2 * curve[axis][i] / curve[axis][HL_CURVE - 1] - 1;
    return 1;
}

static void double_stride(square decay, square uptake) {
    square twice = {{0}}, more = {{0}};
    for (int i = 0; i < HL_ORDER; i++) {
        hl_add_product(twice[i], decay[i], (const double *)decay);
        hl_add_product(more[i], uptake[i], (const double *)decay);
    }
    for (int i = 0; i < HL_ORDER; i++) hl_add(uptake[i], 1, more[i]);
    memcpy(decay, twice, sizeof twice);
}

/* The matrix exponential and its integral: Taylor's series on a short step, then doubling. */
static void discretise(hl_response *r) {
    enum { HALVINGS = 8, TERMS = 8 };
    const double step = 1.0 / (1 << HALVINGS);
    square flow = {{0}}, term = {{0}}, decay = {{0}}, uptake = {{0}};
    for (int i = 0; i < r->order; i++) {
        term[i][i] = 1;
        flow[0][i] = -r->rate[i] * step;
        if (i) flow[i][i - 1] = r->rate[i - 1] * step;
    }
    for (int n = 1; n <= TERMS; n++) {
        for (int i = 0; i < r->order; i++) {
            double next[HL_ORDER] = {0};
            hl_add(decay[i], 1, term[i]);
            hl_add(uptake[i], step / n, term[i]);
            hl_add_product(next, term[i], (const double *)flow);
            for (int k = 0; k < HL_ORDER; k++) term[i][k] = next[k] / n;
        }
    }
    for (int stride = -HALVINGS; stride < r->strides; stride++) {
        if (stride >= 0) {
            memcpy(r->decay[stride], decay, sizeof decay);
            memcpy(r->uptake[stride], uptake, sizeof uptake);
        }
        double_stride(decay, uptake);
    }
}

void hl_realise(const hl_law *law, hl_response *r) {
    memset(r, 0, sizeof *r);
    r->order = (int)law->order, r->inputs = (int)law->inputs, r->units = (int)law->units;
    double scale = 0, slowest = INFINITY;
    for (int i = 0; i < r->order; i++) {
        r->rate[i] = exp(law->log_rate[i]);
        scale = r->rate[i] + law->least_rate;
        slowest = fmin(slowest, scale);
        for (int j = 0; j < r->inputs; j++) r->gain[j][i] = law->gain[j][i] * scale;
        for (int k = 0; k < r->units; k++) r->unit_gain[k][i] = law->unit_gain[k][i] * scale;
    }
    for (int j = 0; j < r->inputs; j++) {
        r->source[j] = (int)law->source[j], r->delay[j] = law->delay[j];
        r->input_is_curved[j] = fill_curve(law->input_bends[j], r->input_curve[j]);
    }
    r->is_curved = fill_curve(law->bends, r->curve);
    memcpy(r->unit_state, law->unit_state, sizeof r->unit_state);
    memcpy(r->unit_input, law->unit_input, sizeof r->unit_input);
    memcpy(r->unit_bias, law->unit_bias, sizeof r->unit_bias);
    r->usual_load = law->usual_load * scale;
    r->noise = law->noise * law->noise;
    r->load_noise = law->load_varies * r->noise * exp(2 * law->log_load_noise) * scale * scale;
    r->drift_noise = law->load_varies * r->noise * exp(2 * law->log_drift_noise);
    r->strides =
        r->units ? (int)hl_clip(log2(2 * LONGEST_BEND / slowest), 1, HL_STRIDES) : HL_STRIDES;
    discretise(r);
}

/* The inputs over the sample after `t`. Before an episode, they are taken to have been steady. */
static inline void delayed(const hl_law *law, const hl_response *r, const hl_series *s, ptrdiff_t t,
                           double *v) {
    for (int j = 0; j < r->inputs; j++) {
        const double *now = s->signals + r->source[j] * s->samples + t;
        const ptrdiff_t whole = (ptrdiff_t)r->delay[j], age = s->ages[t];
        const double before = now[-age] - (t == age ? law->first_step[j] : 0);
        const double newer = whole <= age ? now[-whole] : before;
        const double older = whole < age ? now[-whole - 1] : before;
        double slope;
        v[j] = hl_input(r, j, newer, &slope);
        if (older != newer) v[j] += (r->delay[j] - whole) * (hl_input(r, j, older, &slope) - v[j]);
    }
}

typedef struct {
    hl_estimate e;
    double v[HL_INPUTS];
    int calm; /* samples in a row with the same gains. After enough, they are left as they are */
} follower;

/* Bring the filter to sample `t`, and return its error of prediction. */
static inline double follow(const hl_law *law, const hl_response *r, const hl_series *s,
                            ptrdiff_t t, follower *f) {
    hl_estimate *e = &f->e;
    const double reading = s->readings[t];
    double error = 0;
    if (s->ages[t] == 0) {
        const double doubt = law->load_varies * fmax(LOAD_DOUBT, r->rate[r->order - 1]);
        delayed(law, r, s, t, f->v);
        hl_begin(r, e, isnan(reading) ? 0 : reading, f->v);
        if (!law->load_varies) {
            memset(e->covariance, 0, sizeof e->covariance);
            e->x[HL_LOAD] = r->usual_load;
        }
        for (int i = !isnan(reading); i < r->order; i++) e->covariance[i][i] += FIRST_DOUBT;
        e->covariance[0][0] += r->noise;
        e->covariance[HL_LOAD][HL_LOAD] += doubt * doubt;
        e->variance = r->noise;
        f->calm = 0;
        return 0;
    }
    if (f->calm >= CALM && !isnan(reading)) {
        double slope;
        hl_advance(r, 0, e->x, f->v, NULL);
        error = reading - hl_reading(r, e->x[0], &slope);
        for (int i = 0; i < HL_STATES; i++) e->x[i] += e->gain[i] * error;
    } else {
        const double variance = e->variance, load = e->gain[HL_LOAD];
        hl_predict(r, e, f->v);
        if (!isnan(reading)) error = hl_correct(r, e, reading, r->noise);
        const int is_calm = !r->units && !r->is_curved && !isnan(reading) &&
                            fabs(e->variance - variance) <= SETTLED * (variance - r->noise) &&
                            fabs(e->gain[HL_LOAD] - load) <= SETTLED * fabs(load);
        f->calm = is_calm ? f->calm + 1 : 0;
    }
    delayed(law, r, s, t, f->v);
    return error;
}

void hl_prediction_errors(const hl_law *law, const hl_series *s, double *errors) {
    hl_response r;
    follower f = {0};
    double variance = 0, weight = 0, product = 1, log_product = 0, known = 0;
    hl_realise(law, &r);
    for (ptrdiff_t t = 0; t < s->samples; t++) {
        const double error = follow(law, &r, s, t, &f);
        if (f.e.variance != variance) variance = f.e.variance, weight = sqrt(r.noise / variance);
        errors[t] = error * weight;
        if (!isnan(s->readings[t])) product *= weight, known++;
        if (product < 1e-200) log_product += log(product), product = 1;
    }
    const double scale = exp(-(log_product + log(product)) / fmax(known, 1));
    for (ptrdiff_t t = 0; t < s->samples; t++) errors[t] *= scale;
}

static inline void run_free(const hl_law *law, const hl_response *r, double *x, const double *v) {
    hl_advance(r, 0, x, v, NULL);
    x[HL_LOAD] += law->load_fade * (r->usual_load - x[HL_LOAD]);
}

double hl_free_runs(const hl_law *law, const hl_series *s, ptrdiff_t warmup, ptrdiff_t horizon,
                    double *readings, double *states) {
    hl_response r;
    follower f = {0};
    double x[HL_STATES] = {0}, slope, load = 0;
    hl_realise(law, &r);
    for (ptrdiff_t t = 0; t < s->samples; t++) {
        const ptrdiff_t age = s->ages[t];
        if (age) run_free(law, &r, x, f.v);
        follow(law, &r, s, t, &f);
        readings[t] = hl_reading(&r, age ? x[0] : f.e.x[0], &slope);
        if (age <= warmup || (age - warmup) % horizon == 0) memcpy(x, f.e.x, sizeof x);
        load += f.e.x[HL_LOAD];
    }
    memcpy(states, x, sizeof x);
    return load / (double)s->samples / (r.rate[r.order - 1] + law->least_rate);
}

double hl_run_on(const hl_law *law, const hl_series *s, double *states) {
    hl_response r;
    double v[HL_INPUTS], slope;
    hl_realise(law, &r);
    delayed(law, &r, s, s->samples - 1, v);
    run_free(law, &r, states, v);
    return hl_reading(&r, states[0], &slope);
}
