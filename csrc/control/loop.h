/* The solver, compiled once, and closed loops around a simulated plant. */
#ifndef HL_LOOP_H
#define HL_LOOP_H

#include <stddef.h>

#include "control/solver.h"

/* A PID on one output and one actuator, in the log's units and in samples. */
typedef struct {
    int output, action;
    double gain, integral, derivative;
} hl_pid;

/* Each array has a row for each sample. */
typedef struct {
    ptrdiff_t samples;
    int width, aims;       /* of a row of readings, and of targets */
    const double *targets; /* in the log's units */
    const double *loads;   /* scaled, and added to the actions */
    /* In, the first row is where the plant rests, and later rows are noise on the outputs and the
     * values of disturbances. Out, the true values. */
    double *readings;
    double *actions; /* in, the first row is what holds it there */
} hl_trial;

int hl_control(const hl_design *d, hl_state *s, const double *readings, const double *targets);

/* Run the controller, or else `loops` PIDs, on a plant with the design's outputs. */
int hl_close_loop(const hl_design *d, hl_state *s, const hl_pid *pids, int loops,
                  const hl_response *plant, hl_history *history, const hl_trial *trial);

#endif
