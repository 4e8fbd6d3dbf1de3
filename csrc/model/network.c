#include "network.h"

#include <math.h>
#include <string.h>

enum { LAYER = HL_BLOCK * HL_MAX_HIDDEN };

static const float ZEROS[HL_MAX_HIDDEN], ONE = 1;

typedef struct {
    float *first, *second, *last, *linear;
} layers;

/* What learning needs besides the weights, the gradient and its two moments. */
typedef struct {
    float inputs[HL_BLOCK * HL_MAX_NETWORK_INPUTS];
    float units[2][LAYER], slopes[2][LAYER], blame[2][LAYER];
    float outputs[HL_BLOCK * HL_MAX_WIDTH], errors[HL_BLOCK * HL_MAX_WIDTH];
    float second_back[HL_MAX_HIDDEN * HL_MAX_HIDDEN], last_back[HL_MAX_WIDTH * HL_MAX_HIDDEN];
} workspace;

static layers layers_of(const hl_network *net, float *weights) {
    float *second = weights + (net->inputs + 1) * net->hidden;
    float *last = second + (net->hidden + 1) * net->hidden;
    return (layers){weights, second, last, last + (net->hidden + 1) * net->width};
}

int32_t hl_network_size(const hl_network *net) {
    return (net->inputs + net->hidden + 2) * net->hidden +
           (net->hidden + 1 + net->inputs) * net->width;
}

int32_t hl_optimiser_size(const hl_network *net) {
    return 3 * hl_network_size(net) + (int32_t)(sizeof(workspace) / sizeof(float));
}

static void forward_block(const hl_network *net, int32_t rows, hl_strided x, float units[2][LAYER],
                          float slopes[2][LAYER], float *y) {
    const hl_kernels *run = net->kernels;
    const layers w = layers_of(net, net->weights);
    const int32_t d = net->inputs, h = net->hidden, width = net->width;
    const hl_strided lower = {units[0], h, 1}, upper = {units[1], h, 1};
    run->product(rows, h, d, x, w.first, w.first + d * h, 0, units[0]);
    run->activate(rows * h, units[0], slopes ? slopes[0] : NULL);
    run->product(rows, h, h, lower, w.second, w.second + h * h, 0, units[1]);
    run->activate(rows * h, units[1], slopes ? slopes[1] : NULL);
    run->product(rows, width, h, upper, w.last, w.last + h * width, 0, y);
    run->product(rows, width, d, x, w.linear, y, width, y);
}

void hl_network_forward(const hl_network *net, int64_t rows, const float *inputs, int32_t down,
                        float *outputs) {
    _Alignas(64) float units[2][LAYER];
    for (int64_t i = 0; i < rows; i += HL_BLOCK)
        forward_block(net, (int32_t)(rows - i < HL_BLOCK ? rows - i : HL_BLOCK),
                      (hl_strided){inputs + i * down, down, 1}, units, NULL,
                      outputs + i * net->width);
}

static void transpose(int32_t m, int32_t n, const float *restrict from, float *restrict to) {
    for (int32_t i = 0; i < m; i += 4) /* four at a time, to store whole vectors */
        for (int32_t j = 0; j < n; j++)
            for (int32_t r = i; r < i + 4; r++) to[j * m + r] = from[r * n + j];
}

/* Adds to the gradient of a layer [m + 1][n], given what went in and the blame on what came out. */
static void add_gradient(const hl_kernels *run, int32_t rows, int32_t m, int32_t n, const float *in,
                         const float *blame, float *layer) {
    run->product(m, n, rows, (hl_strided){in, 1, m}, blame, layer, n, layer);
    run->product(1, n, rows, (hl_strided){&ONE, 0, 0}, blame, layer + m * n, n, layer + m * n);
}

static void backward_block(const hl_network *net, int32_t rows, workspace *w, layers gradient) {
    const hl_kernels *run = net->kernels;
    const int32_t d = net->inputs, h = net->hidden, width = net->width;
    const hl_strided errors = {w->errors, width, 1}, blame = {w->blame[1], h, 1};
    run->product(rows, h, width, errors, w->last_back, ZEROS, 0, w->blame[1]);
    run->multiply(rows * h, w->blame[1], w->slopes[1]);
    run->product(rows, h, h, blame, w->second_back, ZEROS, 0, w->blame[0]);
    run->multiply(rows * h, w->blame[0], w->slopes[0]);
    add_gradient(run, rows, d, h, w->inputs, w->blame[0], gradient.first);
    add_gradient(run, rows, h, h, w->units[0], w->blame[1], gradient.second);
    add_gradient(run, rows, h, width, w->units[1], w->errors, gradient.last);
    run->product(d, width, rows, (hl_strided){w->inputs, 1, d}, w->errors, gradient.linear, width,
                 gradient.linear);
}

/* The group lasso (Yuan and Lin, 2006), with a group for each row. */
static void penalise_rows(int32_t m, int32_t n, const float *weights, float penalty,
                          float *gradient) {
    for (int32_t i = 0; i < m; i++, weights += n, gradient += n) {
        float square = 1e-6f;
        for (int32_t j = 0; j < n; j++) square += weights[j] * weights[j];
        const float pull = penalty / sqrtf(square);
        for (int32_t j = 0; j < n; j++) gradient[j] += pull * weights[j];
    }
}

void hl_network_learn(hl_network *net, hl_optimiser *optimiser, const hl_examples *examples,
                      const int32_t *chosen, int32_t count) {
    const int32_t size = hl_network_size(net), d = net->inputs, h = net->hidden, width = net->width;
    float *memory = optimiser->memory;
    workspace *w = (workspace *)(memory + 3 * size);
    const layers weights = layers_of(net, net->weights), gradient = layers_of(net, memory);
    memset(memory, 0, size * sizeof(float));
    transpose(h, h, weights.second, w->second_back);
    transpose(h, width, weights.last, w->last_back);

    /* The loss is summed, not averaged: Adam is blind to the gradient's scale. */
    for (int32_t done = 0; done < count; done += HL_BLOCK, chosen += HL_BLOCK) {
        const int32_t rows = count - done < HL_BLOCK ? count - done : HL_BLOCK;
        for (int32_t r = 0; r < rows; r++)
            memcpy(w->inputs + r * d, examples->inputs + (int64_t)chosen[r] * d, d * sizeof(float));
        forward_block(net, rows, (hl_strided){w->inputs, d, 1}, w->units, w->slopes, w->outputs);
        memset(w->errors, 0, rows * width * sizeof(float));
        for (int32_t r = 0; r < rows; r += examples->together)
            examples->loss(examples->settings, w->outputs + r * width,
                           examples->targets + (int64_t)chosen[r] * examples->targets_down,
                           w->errors + r * width);
        backward_block(net, rows, w, gradient);
    }
    if (optimiser->sparsity > 0) {
        const float penalty = optimiser->sparsity * (float)count;
        penalise_rows(d, h, weights.first, penalty, gradient.first);
        penalise_rows(d, width, weights.linear, penalty, gradient.linear);
    }
    /* Only the second moment's bias is corrected. That of the first serves as a warm-up. */
    const float correction = sqrtf(1 - powf(HL_ADAM_MEMORY, (float)++optimiser->steps));
    net->kernels->adam(size, net->weights, memory, memory + size, memory + 2 * size,
                       optimiser->rate * correction, 1 - optimiser->rate * optimiser->decay);
}

void hl_difference_loss(const void *settings, const float *outputs, const float *targets,
                        float *slopes) {
    const int32_t next = ((const hl_network *)settings)->width;
    slopes[next] = hl_clip(outputs[next] - outputs[0] - targets[0], -0.02f, 0.02f);
    slopes[0] = -slopes[next];
}

void hl_squared_loss(const void *settings, const float *outputs, const float *targets,
                     float *slopes) {
    (void)settings;
    slopes[0] = outputs[0] - targets[0];
}
