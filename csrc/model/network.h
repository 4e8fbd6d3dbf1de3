/* A network with two hidden layers, and a linear path from its inputs straight to its outputs.
 *
 * Its weights are one array: first[inputs + 1][hidden], second[hidden + 1][hidden],
 * last[hidden + 1][width] and linear[inputs][width]. A layer's extra row holds its biases. */
#ifndef HL_NETWORK_H
#define HL_NETWORK_H

#include "kernels.h"
#include "rng.h"

enum { HL_MAX_HIDDEN = 128, HL_MAX_WIDTH = 128, HL_MAX_NETWORK_INPUTS = 192 };

typedef struct {
    const hl_kernels *kernels;
    int32_t inputs, hidden;
    int32_t width; /* the outputs, rounded up. Like hidden, it is a multiple of HL_LANES. */
    float *weights;
} hl_network;

/* Writes outputs[rows][width], given inputs whose rows are `down` apart. */
void hl_network_forward(const hl_network *network, int64_t rows, const float *inputs, int32_t down,
                        float *outputs);

/* Writes the slope of one row's loss in each output that it depends on. */
typedef void (*hl_loss)(const void *settings, const float *outputs, const float *targets,
                        float *slopes);

typedef struct {
    const float *inputs, *targets;
    int32_t targets_down;
    int32_t together; /* 1, or 2 if one call of the loss is for two successive chosen rows */
    hl_loss loss;
    const void *settings;
} hl_examples;

typedef struct {
    float *memory; /* hl_optimiser_size floats, which are zero at first */
    int64_t steps;
    float rate, decay;
    float sparsity; /* a penalty on the length of each input's weights, which drops idle inputs */
} hl_optimiser;

int32_t hl_network_size(const hl_network *network);
int32_t hl_optimiser_size(const hl_network *network);

/* Takes one step down the mean loss of the chosen examples. The gradient stays in memory[0...]. */
void hl_network_learn(hl_network *network, hl_optimiser *optimiser, const hl_examples *examples,
                      const int32_t *chosen, int32_t count);

/* Half the squared error of the first output. It has no settings. */
void hl_squared_loss(const void *settings, const float *outputs, const float *targets,
                     float *slopes);

/* Huber's loss on the second row's first output less the first row's, for two rows together. Its
 * settings are the network. */
void hl_difference_loss(const void *settings, const float *outputs, const float *targets,
                        float *slopes);

static inline float hl_clip(float x, float low, float high) {
    x = x > low ? x : low; /* NaN goes to low */
    return x < high ? x : high;
}

/* Close to exp(x) for the small |x| that matter, and it vectorises. */
static inline float hl_rough_exp(float x) {
    x = 1 + hl_clip(x, -30, 30) / 256;
    for (int i = 0; i < 8; i++) x *= x;
    return x;
}

static inline float hl_chance(float log_odds) { return 1 / (1 + hl_rough_exp(-log_odds)); }

/* Close to a standard normal draw, but within ±3.5: the sum of four uniform ones. */
static inline float hl_rng_bell(hl_rng *rng) {
    const uint64_t bits = hl_rng_next(rng);
    const int32_t sum =
        (int32_t)((bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48));
    return (float)(sum - 2 * 0xFFFF) * (1.7320508f / 0x10000);
}

#endif
