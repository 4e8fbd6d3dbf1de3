/* Whether a reading is to be believed: it may be no number, a fault code, a spike, or stuck. */

#ifndef HL_HEALTH_H
#define HL_HEALTH_H

#include "control/design.h"

#define HL_PATIENCE 5 /* faulty readings in a row that are bridged by the model */
#define HL_SPIKE 2    /* readings in a row after which a leap within the log's range is believed */
#define HL_FAMILIAR 1.2 /* in half ranges of the log from its middle: like the log's readings */
/* In half ranges: how far a reading must have been due to move before its stillness is suspect.
 * Less would catch a stuck one sooner, and take backlash for one. */
#define HL_OVERDUE 0.06
#define HL_HIDDEN 3    /* times what noise or rounding may hide, added since a plant may be weak */
#define HL_SMOOTHED 10 /* samples, whose mean must stay within a third of the flicker */
#define HL_ASTRAY 0.02 /* in half ranges: an error that no slow drift of a load leaves */
#define HL_FORGIVEN 4  /* spans after which such a drift may explain a still reading */
#define HL_HELD 0.1    /* in half ranges: an action that has moved less has not tested a reading */

enum { HL_FAULTY, HL_SOUND, HL_LEAPT };

/* Judge a reading against what was expected, and note it unless it is HL_FAULTY. One that has
 * HL_LEAPT has also stayed. */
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
        return HL_FAULTY;
    }
    health->last = value, health->faults = 0;
    return has_leapt ? HL_LEAPT : HL_SOUND;
}

/* Samples that the model stands in for a stuck reading: enough for the moves to have settled. */
static inline double hl_patience(const hl_aim *aim) { return HL_PATIENCE + 2 * aim->span; }

/* Begin a spell of stillness. Its filter believes the reading's level, but no trend from it. */
static inline void hl_watch(const hl_design *d, hl_state *s, int o) {
    const hl_response *r = &d->response[o];
    hl_spell *spell = &s->spell[o];
    spell->level = spell->recent = s->sensor[o].last;
    spell->hidden = d->aim[o].grain, spell->excuse = 0;
    spell->age = spell->overdue = 0;
    spell->due = s->estimate[o];
    hl_shift(r, spell->due.x, hl_state_of(r, spell->level) - spell->due.x[0]);
    spell->upset = fabs(s->load[o].now - s->load[o].lately);
    for (int k = 0; k < d->outputs; k++) spell->loads[k] = s->load[k].lately;
    hl_arrived(r, &s->history, spell->inputs);
}

/* Whether the actions that reach a reading are as they were when its spell began. */
static inline int hl_is_held(const hl_design *d, const hl_response *r, const hl_spell *spell,
                             const double *v) {
    for (int j = 0; j < r->inputs; j++)
        if (r->source[j] < d->actions && fabs(v[j] - spell->inputs[j]) > HL_HELD) return 0;
    return 1;
}

/* Give up the load that a stuck reading suggested. States follow by degrees, to spare a kick. */
static inline void hl_coast(const hl_response *r, const hl_aim *aim, double *due, double *x,
                            const double *v) {
    hl_advance(r, 0, due, v, NULL);
    for (int i = 0; i < HL_ORDER; i++) x[i] += (due[i] - x[i]) * 2 / aim->pace;
    x[HL_LOAD] = due[HL_LOAD];
}

/* Whether a reading stands still, although no steady load would let it under these inputs.
 *
 * The loop's own filter would put that down to an ever greater load, and wind an action to its
 * bound. So a second one, whose load cannot change, runs for as long as the reading is still, and
 * takes over once it is far from it. That is a test too: under a load that really grows, the
 * reading then moves. */
static inline int hl_is_stuck(const hl_design *d, hl_state *s, int o, int repeats,
                              const double *v) {
    const hl_response *r = &d->response[o];
    const hl_aim *aim = &d->aim[o];
    hl_spell *spell = &s->spell[o];
    const double reading = s->sensor[o].last;
    /* A reading that flickers at its target is being held there, whatever the load does. */
    const int is_astray =
        aim->target >= 0 && fabs(spell->level - s->targets[o]) > HL_ASTRAY + aim->flicker / 3;
    spell->recent += (reading - spell->recent) / HL_SMOOTHED;
    const int is_still = (repeats || is_astray) && fabs(reading - spell->level) <= aim->flicker &&
                         fabs(spell->recent - spell->level) <= aim->flicker / 3;
    if (is_still && spell->overdue) {
        spell->overdue += spell->overdue <= hl_patience(aim);
        hl_coast(r, aim, spell->due.x, s->estimate[o].x, v);
        return 1;
    }
    /* The least error winds an action up in the end, so a repeated one is never forgiven. */
    const int is_old = spell->age > HL_FORGIVEN * aim->span;
    if (!is_still || (is_old && (!repeats || aim->target < 0)) || s->is_nearing) {
        hl_watch(d, s, o);
        return 0;
    }
    spell->age += !is_old;
    spell->level += (reading - spell->level) / (spell->age + 1);
    if (!repeats) spell->hidden = aim->flicker;
    /* A load that another reading shows may have reached this one too, and cancelled the moves. */
    for (int k = 0; k < d->outputs; k++)
        if (k != o) spell->excuse = fmax(spell->excuse, 2 * fabs(s->load[k].now - spell->loads[k]));

    double slope;
    hl_propagate(r, &spell->due, v);
    const double miss = fabs(hl_reading(r, spell->due.x[0], &slope) - reading);
    const double margin = HL_OVERDUE + HL_HIDDEN * spell->hidden;
    /* Under a load that was not yet all known, a reading stands for a moment as it turns, or for
     * good if the actions were already at their bounds. */
    const int may_stand = spell->age < aim->span || hl_is_held(d, r, spell, v);
    const double unknown = may_stand ? 3 * spell->upset : 0;
    const double doubt = slope * sqrt(spell->due.covariance[0][0]) + spell->excuse + unknown;
    if (miss > margin + doubt) return spell->overdue = 1;
    /* A whole span of readings counts as one, so that only a slow departure is explained away. */
    hl_correct(r, &spell->due, reading, margin * margin * aim->span);
    return 0;
}

#endif
