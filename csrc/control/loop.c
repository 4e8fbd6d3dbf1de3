#include "control/loop.h"

#define DERIVATIVE_FILTER 8 /* the derivative time over that of its filter */

int hl_control(const hl_design *d, hl_state *s, const double *readings, const double *targets) {
    return hl_decide(d, s, readings, targets);
}

/* The derivative is of the reading alone, and the sum stops where it would wind up. */
static void pid_step(const hl_actuator *a, const hl_pid *pid, double reading, double target,
                     double *sum, double *smooth, double *move) {
    const double slope = (reading - *smooth) / (1 + pid->derivative / DERIVATIVE_FILTER);
    const double direct = pid->gain * (target - reading - pid->derivative * slope);
    const double more = pid->gain * (target - reading) / pid->integral,
                 wanted = direct + *sum + more;
    const double low = fmax(a->low, *move - a->rate), high = fmin(a->high, *move + a->rate);
    if (more * (wanted - hl_clip(wanted, low, high)) <= 0) *sum += more;
    *smooth += slope;
    *move = hl_clip(direct + *sum, low, high);
}

int hl_close_loop(const hl_design *d, hl_state *s, const hl_pid *pids, int loops,
                  const hl_response *plant, hl_history *history, const hl_trial *trial) {
    double x[HL_OUTPUTS][HL_STATES], v[HL_INPUTS], truth[HL_OUTPUTS], slope;
    double sums[HL_OUTPUTS], smooth[HL_OUTPUTS];
    memset(s, 0, offsetof(hl_state, history));
    hl_override(d, s, trial->actions);
    for (int k = 0; k < loops; k++) {
        sums[k] = trial->actions[pids[k].action];
        smooth[k] = trial->readings[d->sensor[pids[k].output].place];
    }
    for (ptrdiff_t t = 0; t < trial->samples; t++) {
        double *readings = trial->readings + t * trial->width;
        const double *targets = trial->targets + t * trial->aims;
        for (int o = 0; o < d->outputs; o++) {
            const hl_sensor *sensor = &d->sensor[o];
            truth[o] = readings[sensor->place];
            if (!t) continue;
            hl_arrived(&plant[o], history, v);
            hl_advance(&plant[o], 0, x[o], v, NULL);
            truth[o] = sensor->centre + sensor->scale * hl_reading(&plant[o], x[o][0], &slope);
            readings[sensor->place] += truth[o];
        }
        for (int k = 0; k < loops && t; k++) {
            const hl_pid *pid = &pids[k];
            pid_step(&d->actuator[pid->action], pid, readings[d->sensor[pid->output].place],
                     targets[d->aim[pid->output].target], &sums[k], &smooth[k],
                     &s->move[pid->action]);
        }
        const int status = loops ? HL_MOVED : hl_control(d, s, readings, targets);
        if (status) return status;

        double signals[HL_SIGNALS];
        for (int i = 0; i < d->signals; i++) {
            const hl_sensor *sensor = &d->disturbance[i];
            if (i >= d->actions) {
                signals[i] = (readings[sensor->place] - sensor->centre) / sensor->scale;
                continue;
            }
            signals[i] = hl_scaled(&d->actuator[i], trial->actions[i]);
            if (!t) continue;
            trial->actions[t * d->actions + i] = s->move[i];
            signals[i] = hl_scaled(&d->actuator[i], s->move[i]) + trial->loads[t * d->actions + i];
        }
        if (!t) hl_override(d, s, trial->actions); /* the first sample only starts the filter */
        history->now++;
        for (int i = 0; i < d->signals; i++)
            for (unsigned k = 0; k < (t ? 1 : HL_MEMORY); k++)
                history->samples[i][(history->now + k) % HL_MEMORY] = signals[i];
        for (int o = 0; o < d->outputs; o++) {
            const hl_sensor *sensor = &d->sensor[o];
            readings[sensor->place] = truth[o];
            if (t) continue;
            hl_steady_inputs(&plant[o], signals, v);
            hl_rest(&plant[o], (truth[o] - sensor->centre) / sensor->scale, v, x[o]);
        }
    }
    return HL_MOVED;
}
