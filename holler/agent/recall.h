/* An observation, widened with what a policy remembers of the steps before it. The agent and its
 * exported C both run this code. */
#ifndef HL_RECALL_H
#define HL_RECALL_H

#include <math.h>
#include <stdint.h>

#ifndef HL_WIDEST
#define HL_WIDEST 64 /* numbers in a widened observation */
#endif
#ifndef HL_DEPTH
#define HL_DEPTH 8 /* earlier steps */
#endif

/* One remembered number. An earlier step is a row of its observation and then its action. */
typedef struct {
    int32_t source; /* its place in such a row */
    int32_t lag;    /* 1 for the latest step */
    int32_t is_label;
    double label;  /* if so, it is 1 where the action was this and else 0 */
    double period; /* of a reading that wraps round, or 0 */
    double leap;   /* a larger change of a reading is a fault code or a reset */
    double blank;  /* what stands for it until the episode is long enough */
} hl_remembered;

static inline double hl_change(const hl_remembered *m, const double *const *past,
                               const double *obs) {
    const double change =
        (m->lag > 1 ? past[m->lag - 2] : obs)[m->source] - past[m->lag - 1][m->source];
    return m->period > 0 ? remainder(change, m->period) : change;
}

/* Writes the `size` readings and then the `count` remembered numbers: changes of readings, and
 * actions. `past` has the `known` earlier steps of this episode, latest first. */
static inline void hl_recall(const hl_remembered *memory, int32_t count, int32_t size,
                             const double *const *past, int32_t known, const double *obs,
                             double *wide) {
    int32_t trusted = known;
    for (const hl_remembered *m = memory; m < memory + count; m++)
        if (m->source < size && m->lag <= trusted && !(fabs(hl_change(m, past, obs)) <= m->leap))
            trusted = m->lag - 1;
    for (int32_t i = 0; i < size; i++) *wide++ = obs[i];
    for (const hl_remembered *m = memory; m < memory + count; m++) {
        if (m->lag > (m->source < size ? trusted : known)) {
            *wide++ = m->blank;
        } else if (m->source < size) {
            *wide++ = hl_change(m, past, obs);
        } else {
            const double action = past[m->lag - 1][m->source];
            *wide++ = m->is_label ? action == m->label : action;
        }
    }
}

#endif
