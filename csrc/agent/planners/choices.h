/* How a policy's outputs become the chances of its choices. */
#ifndef HL_CHOICES_H
#define HL_CHOICES_H

#include <math.h>
#include <stdint.h>

/* The log of an amount's spread stays within MID ± SWING: from 0.06 to 1. */
#define MID (-1.4f)
#define SWING 1.4f

static inline float log_spread(float output) { return MID + SWING * output / (1 + fabsf(output)); }

/* Writes the logs of a softmax, and the softmax. */
static inline void softmax(int32_t n, const float *logits, float *logs, float *chances) {
    float top = logits[0], total = 0;
    for (int32_t a = 1; a < n; a++) top = logits[a] > top ? logits[a] : top;
    for (int32_t a = 0; a < n; a++) total += chances[a] = expf(logits[a] - top);
    top += logf(total);
    for (int32_t a = 0; a < n; a++) {
        logs[a] = logits[a] - top;
        chances[a] /= total;
    }
}

static inline int32_t best_label(int32_t n, const float *scores, const uint8_t *mask) {
    int32_t best = -1;
    for (int32_t a = 0; a < n; a++)
        if ((!mask || mask[a]) && (best < 0 || scores[a] > scores[best])) best = a;
    return best;
}

#endif
