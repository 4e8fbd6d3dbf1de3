/* How one reading responds to delayed inputs, and the Kalman filter that follows it.
 *
 * Time is counted in samples, and each signal is scaled to run from -1 to 1 over the log. With
 * v[j] the input j, delayed and passed through its curve, the hidden states obey
 *
 *     dx[i]/dt = rate[i] (x[i + 1] - x[0]) + sum of gain[j][i] v[j] + sum of units
 *
 * where the last has an unmeasured load in place of rate[i] x[i + 1]. The reading is x[0], passed
 * through a curve of its own. */

#ifndef HL_RESPONSE_H
#define HL_RESPONSE_H

#include <math.h>
#include <string.h>

#ifndef HL_INPUTS
#define HL_INPUTS 10  /* of one response */
#define HL_STRIDES 14 /* steps of 1, 2, 4, ... samples */
#endif
#define HL_ORDER 4
#define HL_LOAD HL_ORDER /* its place among the states */
#define HL_STATES (HL_ORDER + 1)
#define HL_UNITS 4
#define HL_CURVE 41 /* corners of a curve, whose x and y both rise from -1 to 1 */

typedef struct {
    double x[HL_STATES], covariance[HL_STATES][HL_STATES];
    double gain[HL_STATES], variance; /* Kalman's, and that of the next reading */
} hl_estimate;

/* ---- An exported header needs only what is above. ---- */

typedef struct {
    int order, inputs, units, strides;
    int source[HL_INPUTS]; /* which signal each input is */
    int input_is_curved[HL_INPUTS], is_curved;
    double delay[HL_INPUTS], rate[HL_ORDER], gain[HL_INPUTS][HL_ORDER];
    double input_curve[HL_INPUTS][2][HL_CURVE], curve[2][HL_CURVE];
    double unit_state[HL_UNITS][HL_ORDER], unit_input[HL_UNITS][HL_INPUTS];
    double unit_bias[HL_UNITS], unit_gain[HL_UNITS][HL_ORDER];
    double usual_load;
    /* Variances: of the sensor, and of a sample's change in the load and in the reading's zero. */
    double noise, load_noise, drift_noise;
    /* Over each stride, what a state and a steady drive (first index) add to each state. */
    double decay[HL_STRIDES][HL_ORDER][HL_ORDER], uptake[HL_STRIDES][HL_ORDER][HL_ORDER];
} hl_response;

/* The derivatives of the next states by each state and each input. */
typedef struct {
    double state[HL_ORDER][HL_ORDER], input[HL_INPUTS][HL_ORDER];
} hl_slopes;

static inline double hl_clip(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

/* Follow a curve, which goes straight on past its ends. */
static inline double hl_along(const double *from, const double *to, double x, double *slope) {
    int i = 0;
    for (int left = HL_CURVE - 1; left > 1; left -= left / 2)
        i += (from[i + left / 2] < x) * (left / 2);
    *slope = (to[i + 1] - to[i]) / (from[i + 1] - from[i]);
    return to[i] + *slope * (x - from[i]);
}

static inline double hl_input(const hl_response *r, int j, double signal, double *slope) {
    *slope = 1;
    if (!r->input_is_curved[j]) return signal;
    return hl_along(r->input_curve[j][0], r->input_curve[j][1], signal, slope);
}

static inline double hl_reading(const hl_response *r, double x0, double *slope) {
    *slope = 1;
    return r->is_curved ? hl_along(r->curve[0], r->curve[1], x0, slope) : x0;
}

/* The x[0] that gives a reading. */
static inline double hl_state_of(const hl_response *r, double reading) {
    double slope;
    return r->is_curved ? hl_along(r->curve[1], r->curve[0], reading, &slope) : reading;
}

/* sum += weight * vector */
static inline void hl_add(double *restrict sum, double weight, const double *restrict vector) {
    for (int i = 0; i < HL_ORDER; i++) sum[i] += weight * vector[i];
}

/* sum += vector * matrix */
static inline void hl_add_product(double *restrict sum, const double *vector,
                                  const double *matrix) {
    for (int i = 0; i < HL_ORDER; i++) hl_add(sum, vector[i], matrix + i * HL_ORDER);
}

/* What the inputs and the units add to dx/dt, and how steep each unit is. */
static inline void hl_drive(const hl_response *r, const double *x, const double *v, double *drive,
                            double *steepness) {
    for (int i = 0; i < HL_ORDER; i++) drive[i] = 0;
    for (int j = 0; j < r->inputs; j++) hl_add(drive, v[j], r->gain[j]);
    for (int k = 0; k < r->units; k++) {
        double sum = r->unit_bias[k];
        for (int i = 0; i < HL_ORDER; i++) sum += r->unit_state[k][i] * x[i];
        for (int j = 0; j < r->inputs; j++) sum += r->unit_input[k][j] * v[j];
        const double shrink = 1 / sqrt(1 + sum * sum);
        hl_add(drive, sum * shrink, r->unit_gain[k]);
        steepness[k] = shrink * shrink * shrink;
    }
}

/* Move the states on by 2^stride samples. `slopes` may be NULL. */
static inline void hl_advance(const hl_response *r, int stride, double *x, const double *v,
                              hl_slopes *slopes) {
    const double *uptake = (const double *)r->uptake[stride];
    double drive[HL_ORDER], steepness[HL_UNITS], next[HL_ORDER] = {0};
    hl_drive(r, x, v, drive, steepness);
    hl_add(next, x[HL_LOAD], r->uptake[stride][r->order - 1]);
    hl_add_product(next, drive, uptake);
    hl_add_product(next, x, (const double *)r->decay[stride]);
    memcpy(x, next, sizeof next);
    if (!slopes) return;
    memcpy(slopes->state, r->decay[stride], sizeof slopes->state);
    for (int j = 0; j < r->inputs; j++) {
        memset(slopes->input[j], 0, sizeof slopes->input[j]);
        hl_add_product(slopes->input[j], r->gain[j], uptake);
    }
    for (int k = 0; k < r->units; k++) {
        double effect[HL_ORDER] = {0};
        hl_add_product(effect, r->unit_gain[k], uptake);
        for (int i = 0; i < r->order; i++)
            hl_add(slopes->state[i], steepness[k] * r->unit_state[k][i], effect);
        for (int j = 0; j < r->inputs; j++)
            hl_add(slopes->input[j], steepness[k] * r->unit_input[k][j], effect);
    }
}

/* The states, and the load, at which a reading would rest under these inputs. */
static inline void hl_rest(const hl_response *r, double reading, const double *v, double *x) {
    const int last = r->order - 1, rounds = r->units ? 40 : 1;
    const double x0 = hl_state_of(r, reading), pace = r->units ? 0.3 : 1;
    double drive[HL_ORDER], steepness[HL_UNITS];
    for (int i = 0; i < HL_ORDER; i++) x[i] = i <= last ? x0 : 0;
    for (int pass = 0; pass < rounds; pass++) {
        hl_drive(r, x, v, drive, steepness);
        for (int i = 0; i < last; i++) x[i + 1] += pace * (x0 - drive[i] / r->rate[i] - x[i + 1]);
        x[HL_LOAD] = r->rate[last] * x0 - drive[last];
    }
}

/* Shift the reading's zero, which moves every state alike. */
static inline void hl_shift(const hl_response *r, double *x, double by) {
    for (int i = 0; i < r->order; i++) x[i] += by;
    x[HL_LOAD] += by * r->rate[r->order - 1];
}

/* Allow for such a shift. */
static inline void hl_allow_drift(const hl_response *r, hl_estimate *e, double variance) {
    double shift[HL_STATES] = {0};
    hl_shift(r, shift, 1);
    for (int i = 0; i < HL_STATES; i++)
        for (int k = 0; k < HL_STATES; k++) e->covariance[i][k] += variance * shift[i] * shift[k];
}

/* Start a filter on a plant that is taken to be at rest. */
static inline void hl_begin(const hl_response *r, hl_estimate *e, double reading, const double *v) {
    memset(e, 0, sizeof *e);
    hl_rest(r, reading, v, e->x);
    hl_allow_drift(r, e, r->noise);
}

/* Move an estimate on by a sample, as if the load could not change. */
static inline void hl_propagate(const hl_response *r, hl_estimate *e, const double *v) {
    hl_slopes slopes;
    hl_advance(r, 0, e->x, v, &slopes);
    for (int side = 0; side < 2; side++) { /* F P F', as two products that each transpose */
        double product[HL_STATES][HL_STATES];
        for (int i = 0; i < HL_STATES; i++) {
            double row[HL_ORDER] = {0};
            hl_add_product(row, e->covariance[i], (const double *)slopes.state);
            hl_add(row, e->covariance[i][HL_LOAD], r->uptake[0][r->order - 1]);
            for (int k = 0; k < HL_ORDER; k++) product[k][i] = row[k];
            product[HL_LOAD][i] = e->covariance[i][HL_LOAD];
        }
        memcpy(e->covariance, product, sizeof product);
    }
}

/* The filter's prediction, one sample on. */
static inline void hl_predict(const hl_response *r, hl_estimate *e, const double *v) {
    hl_propagate(r, e, v);
    e->covariance[HL_LOAD][HL_LOAD] += r->load_noise;
    hl_allow_drift(r, e, r->drift_noise);
}

/* The filter's correction by a reading with noise of this variance. Returns how far out the
 * prediction was. */
static inline double hl_correct(const hl_response *r, hl_estimate *e, double reading,
                                double noise) {
    double slope, shared[HL_STATES];
    const double error = reading - hl_reading(r, e->x[0], &slope);
    if (r->is_curved && fabs(error) > 1e-9) { /* the chord, since a tangent can overshoot far */
        const double chord = error / (hl_state_of(r, reading) - e->x[0]);
        if (chord > slope) slope += (chord - slope) * error * error / (error * error + 9 * noise);
    }
    for (int i = 0; i < HL_STATES; i++) shared[i] = slope * e->covariance[0][i];
    e->variance = slope * shared[0] + noise;
    const double precision = 1 / e->variance;
    for (int i = 0; i < HL_STATES; i++) {
        e->gain[i] = shared[i] * precision;
        e->x[i] += e->gain[i] * error;
        for (int k = 0; k < HL_STATES; k++)
            e->covariance[i][k] -= shared[i] * shared[k] * precision;
    }
    return error;
}

#endif
