/* A policy that is a network with two hidden layers, and a linear path from inputs to outputs. */
#ifndef HL_EXPORT_NETWORK_H
#define HL_EXPORT_NETWORK_H

#include <math.h>

/* The last row of a layer holds its biases. */
typedef struct {
    double centre[HL_WIDEST], gain[HL_WIDEST];
    double turn[HL_WIDEST];                /* the period of an angle, scaled, or else 0 */
    float low[HL_WIDEST], high[HL_WIDEST]; /* of what the model has imagined, scaled */
    float first[HL_WIDEST + 1][HL_HIDDEN], second[HL_HIDDEN + 1][HL_HIDDEN];
    float last[HL_HIDDEN + 1][HL_OUTPUTS], linear[HL_WIDEST][HL_OUTPUTS];
    int labels[HL_ACTIONS];          /* of each part of an action, or 0 for an amount */
    unsigned char tried[HL_OUTPUTS]; /* whether each label may be chosen */
    int whole;                       /* whether amounts are rounded */
    double middle[HL_ACTIONS], reach[HL_ACTIONS];
    float least[HL_ACTIONS], most[HL_ACTIONS]; /* labels count from `least` */
} hl_network;

static float clip(float x, float low, float high) { return fminf(fmaxf(x, low), high); }

/* x times a cubic step from 0 to 1. */
static float activate(float x) {
    const float t = clip(0.4f * x, -1, 1);
    return x * (0.5f + t * (0.75f - 0.25f * t * t));
}

static void layer(const float weights[][HL_HIDDEN], int count, const float *inputs, float *units) {
    for (int j = 0; j < HL_HIDDEN; j++) {
        float sum = weights[count][j];
        for (int i = 0; i < count; i++) sum += inputs[i] * weights[i][j];
        units[j] = activate(sum);
    }
}

static void hl_follow(const hl_network *net, const double *seen, float *action) {
    float state[HL_WIDEST], lower[HL_HIDDEN], upper[HL_HIDDEN], outputs[HL_OUTPUTS];
    for (int i = 0; i < HL_WIDEST; i++) {
        double scaled = (seen[i] - net->centre[i]) * net->gain[i];
        if (net->turn[i] > 0) scaled = remainder(scaled, net->turn[i]);
        state[i] = (float)fmin(fmax(scaled, net->low[i]), net->high[i]);
    }
    layer(net->first, HL_WIDEST, state, lower);
    layer(net->second, HL_HIDDEN, lower, upper);
    for (int j = 0; j < HL_OUTPUTS; j++) {
        outputs[j] = net->last[HL_HIDDEN][j];
        for (int i = 0; i < HL_HIDDEN; i++) outputs[j] += upper[i] * net->last[i][j];
        for (int i = 0; i < HL_WIDEST; i++) outputs[j] += state[i] * net->linear[i][j];
    }
    for (int i = 0, at = 0; i < HL_ACTIONS; at += net->labels[i++]) {
        int best = at;
        for (int a = at; a < at + net->labels[i]; a++)
            if (net->tried[a] && (!net->tried[best] || outputs[a] > outputs[best])) best = a;
        const double amount = net->labels[i]
                                  ? net->least[i] + (double)(best - at)
                                  : net->middle[i] + net->reach[i] * clip(outputs[i], -1, 1);
        action[i] = clip((float)(net->whole ? round(amount) : amount), net->least[i], net->most[i]);
    }
}

#endif
