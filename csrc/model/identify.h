/* Running a response over a log: its prediction errors, for fitting, and its free runs. */
#ifndef HL_IDENTIFY_H
#define HL_IDENTIFY_H

#include <stddef.h>

#include "model/response.h"

#define HL_BENDS 11 /* log slopes that describe a curve */

/* A response in the terms that are fitted. All are doubles, so that a fit can take it as a vector.
 * Gains and loads are in the reading's units. */
typedef struct {
    double log_rate[HL_ORDER], gain[HL_INPUTS][HL_ORDER], delay[HL_INPUTS];
    double log_load_noise, log_drift_noise; /* standard deviations, over the sensor's */
    double usual_load, input_bends[HL_INPUTS][HL_BENDS], bends[HL_BENDS];
    double unit_state[HL_UNITS][HL_ORDER], unit_input[HL_UNITS][HL_INPUTS];
    double unit_bias[HL_UNITS], unit_gain[HL_UNITS][HL_ORDER];
    double order, inputs, units, source[HL_INPUTS];
    double noise;       /* the sensor's standard deviation */
    double least_rate;  /* added to the rates that scale gains, so that an integrator has one */
    double load_varies; /* or else it is always the usual one */
    double load_fade;   /* the share of an unusual load that a free run loses in a sample */
    /* Of each input, as the log began: a test often starts with one. */
    double first_step[HL_INPUTS];
} hl_law;

typedef struct {
    ptrdiff_t samples;
    const double *signals;  /* one row for each signal */
    const double *readings; /* NaN where there is none */
    const ptrdiff_t *ages;  /* samples since the episode began */
} hl_series;

void hl_realise(const hl_law *law, hl_response *response);

/* Errors of prediction one sample ahead, scaled so that least squares is maximum likelihood. */
void hl_prediction_errors(const hl_law *law, const hl_series *series, double *errors);

/* Free runs of `horizon` samples, each from the filter's estimate, the first after `warmup`.
 * Leaves the last `states`, and returns the mean estimate of the load. */
double hl_free_runs(const hl_law *law, const hl_series *series, ptrdiff_t warmup, ptrdiff_t horizon,
                    double *readings, double *states);

/* Move a free run's states on from the last sample of a series, and return the next reading. */
double hl_run_on(const hl_law *law, const hl_series *series, double *states);

#endif
