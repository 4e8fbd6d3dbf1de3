#include "network.h"

#include <math.h>
#include <string.h>

#include "parallel.h"

enum {
    MAX_TOP = HL_MAX_HIDDEN + HL_MAX_NETWORK_INPUTS + HL_LANES,
    ROUGH_FROM = 64, /* units; narrower networks gain little, and some must tell close rows apart */
};

typedef struct {
    float *first, *second, *top;
} layers;

/* What learning needs besides the weights, the gradient and its two moments. A column of ones
 * follows each layer's inputs, so that a bias has its gradient like any weight. */
typedef struct {
    hl_column inputs[HL_MAX_NETWORK_INPUTS + 1], lower[HL_MAX_HIDDEN + 1], top[MAX_TOP];
    hl_column slopes[2][HL_MAX_HIDDEN];
    hl_column outputs[HL_MAX_WIDTH], targets[HL_MAX_WIDTH], errors[HL_MAX_WIDTH];
    hl_column spare[2][MAX_TOP];
    hl_pairs forward, backward;
} workspace;

int32_t hl_top_width(const hl_network *net) {
    return net->hidden + (net->inputs + HL_LANES) / HL_LANES * HL_LANES;
}

static layers layers_of(const hl_network *net, float *weights) {
    float *second = weights + (net->inputs + 1) * net->hidden;
    return (layers){weights, second, second + (net->hidden + 1) * net->hidden};
}

int32_t hl_network_size(const hl_network *net) {
    return (net->inputs + net->hidden + 2) * net->hidden + net->outputs * hl_top_width(net);
}

int32_t hl_optimiser_size(const hl_network *net) {
    return 3 * hl_network_size(net) + (int32_t)(sizeof(workspace) / sizeof(float));
}

static bool can_pair(const hl_network *net) {
    return net->kernels->pair && net->hidden % (2 * HL_LANES) == 0;
}

void hl_network_rough(hl_network *net, hl_pairs *room) {
    if (!can_pair(net) || net->hidden < ROUGH_FROM) return;
    const float *second = layers_of(net, net->weights).second;
    room->unit = net->kernels->pair(1, net->hidden * net->hidden / 2, second, room->at);
    net->pairs = room;
}

/* The product that gives m columns from k others. */
static hl_product mixing(ptrdiff_t m, ptrdiff_t k, const float *weights, ptrdiff_t down,
                         ptrdiff_t across, const hl_column *from, hl_column *to) {
    return (hl_product){m,           HL_BLOCK, k,    weights, down, across, (const float *)from,
                        (float *)to, HL_BLOCK, NULL, false,   1};
}

/* Runs a product between the hidden layers, by `pairs` in the place of its weights if given. */
static void cross(const hl_kernels *run, hl_product p, const hl_pairs *pairs, hl_column *spare) {
    if (!pairs) {
        run->product(&p);
        return;
    }
    p.k /= 2;
    p.unit = pairs->unit * run->pair(1, p.k * HL_BLOCK, p.b, (float *)spare);
    p.a = pairs->at, p.b = (float *)spare;
    if (p.across == 1) p.down = p.k;
    run->paired_product(&p);
}

/* Where a pass leaves its work. The slopes are NULL unless it is to be learned from. */
typedef struct {
    hl_column *lower, *upper, *lower_slopes, *upper_slopes, *spare;
} traces;

static void forward(const hl_network *net, const hl_column *inputs, traces t, hl_column *outputs) {
    const hl_kernels *run = net->kernels;
    const layers w = layers_of(net, net->weights);
    const ptrdiff_t d = net->inputs, h = net->hidden, width = hl_top_width(net);
    hl_product p = mixing(h, d, w.first, 1, h, inputs, t.lower);
    p.biases = w.first + d * h;
    run->product(&p);
    run->activate(h * HL_BLOCK, (float *)t.lower, (float *)t.lower_slopes);

    p = mixing(h, h, w.second, 1, h, t.lower, t.upper);
    p.biases = w.second + h * h;
    cross(run, p, net->pairs, t.spare);
    run->activate(h * HL_BLOCK, (float *)t.upper, (float *)t.upper_slopes);

    p = mixing(net->outputs, h, w.top, width, 1, t.upper, outputs);
    p.biases = w.top + h;
    run->product(&p);
    p = mixing(net->outputs, d, w.top + h + 1, width, 1, inputs, outputs);
    p.adds = true;
    run->product(&p);
}

void hl_network_block(const hl_network *net, const hl_column *inputs, hl_column *outputs) {
    hl_column units[HL_MAX_HIDDEN], spare[HL_MAX_HIDDEN];
    /* Once the lower layer is paired, the upper can take its place, which spares the cache. */
    forward(net, inputs, (traces){units, net->pairs ? units : spare, NULL, NULL, spare}, outputs);
}

/* A hidden layer for one row, whose vectors run across the units. */
static void row_layer(const hl_kernels *run, ptrdiff_t n, ptrdiff_t k, const float *x,
                      const float *weights, float *sums) {
    memcpy(sums, weights + k * n, n * sizeof(float));
    run->product(&(hl_product){1, n, k, x, 0, 1, weights, sums, n, NULL, true, 1});
    run->activate(n, sums, NULL);
}

void hl_network_row(const hl_network *net, const float *inputs, float *outputs) {
    const layers w = layers_of(net, net->weights);
    const ptrdiff_t d = net->inputs, h = net->hidden, width = hl_top_width(net);
    _Alignas(64) float lower[HL_MAX_HIDDEN], top[MAX_TOP];
    row_layer(net->kernels, h, d, inputs, w.first, lower);
    row_layer(net->kernels, h, h, lower, w.second, top);
    top[h] = 1;
    memcpy(top + h + 1, inputs, d * sizeof(float));
    for (ptrdiff_t i = 0; i < net->outputs; i++) {
        float sum = 0;
        for (ptrdiff_t j = 0; j <= h + d; j++) sum += top[j] * w.top[i * width + j];
        outputs[i] = sum;
    }
}

typedef struct {
    const hl_network *net;
    ptrdiff_t rows;
    const float *inputs;
    float *outputs;
} table;

static void forward_rows(void *context, int32_t block, int32_t worker) {
    (void)worker;
    const table *t = context;
    const hl_network *net = t->net;
    const ptrdiff_t i = (ptrdiff_t)block * HL_BLOCK,
                    rows = t->rows - i < HL_BLOCK ? t->rows - i : HL_BLOCK;
    hl_column x[HL_MAX_NETWORK_INPUTS], y[HL_MAX_WIDTH];
    hl_to_columns(net->kernels, rows, net->inputs, t->inputs + i * net->inputs, NULL, x);
    hl_network_block(net, x, y);
    hl_to_rows(net->kernels, rows, net->outputs, y, t->outputs + i * net->outputs);
}

void hl_network_forward(const hl_network *net, int32_t rows, const float *inputs, float *outputs,
                        int32_t threads) {
    hl_parallel_for((rows + HL_BLOCK - 1) / HL_BLOCK, threads, forward_rows,
                    &(table){net, rows, inputs, outputs});
}

/* Writes or adds to sums[i][j] the dot product of left[i] and right[j], in pairs if `rough`. */
static void correlate(const hl_network *net, ptrdiff_t m, ptrdiff_t n, const hl_column *left,
                      const hl_column *right, workspace *w, float *sums, bool adds, bool rough) {
    const hl_kernels *run = net->kernels;
    float *paired = (float *)w->spare[0], *turned = (float *)w->spare[1];
    const ptrdiff_t k = rough ? HL_BLOCK / 2 : HL_BLOCK;
    hl_product p = {m, n, k, (const float *)left, k, 1, turned, sums, n, NULL, adds, 1};
    if (rough) {
        p.unit = run->pair(n, k, (const float *)right, paired);
        run->transpose(n, k, paired, k, NULL, turned, n);
        p.unit *= run->pair(m, k, p.a, paired);
        p.a = paired;
        run->paired_product(&p);
    } else {
        run->transpose(n, k, (const float *)right, k, NULL, turned, n);
        run->product(&p);
    }
}

static void backward(const hl_network *net, workspace *w, layers gradient, bool adds) {
    const hl_kernels *run = net->kernels;
    const layers weights = layers_of(net, net->weights);
    const ptrdiff_t d = net->inputs, h = net->hidden, width = hl_top_width(net);
    const bool rough = can_pair(net);
    memcpy(w->top + h + 1, w->inputs, d * sizeof(hl_column));
    /* Outputs have errors of very different sizes, which one unit would not suit. */
    correlate(net, net->outputs, width, w->errors, w->top, w, gradient.top, adds, false);

    /* Blame takes the place of the units that are done with, which spares the cache. */
    const hl_product p = mixing(h, net->outputs, weights.top, 1, width, w->errors, w->top);
    run->product(&p);
    run->multiply(h * HL_BLOCK, (float *)w->top, (float *)w->slopes[1]);
    correlate(net, h + 1, h, w->lower, w->top, w, gradient.second, adds, rough);

    cross(run, mixing(h, h, weights.second, h, 1, w->top, w->lower), rough ? &w->backward : NULL,
          w->spare[0]);
    run->multiply(h * HL_BLOCK, (float *)w->lower, (float *)w->slopes[0]);
    correlate(net, d + 1, h, w->inputs, w->lower, w, gradient.first, adds, rough);
}

/* The group lasso (Yuan and Lin, 2006), with two groups for each input: its weights in the first
 * layer, and those in the linear path. */
static void penalise(const hl_network *net, float penalty, layers gradient) {
    const layers weights = layers_of(net, net->weights);
    const ptrdiff_t d = net->inputs, h = net->hidden, width = hl_top_width(net);
    const float *restrict first = weights.first, *restrict linear = weights.top + h + 1;
    float pulls[HL_MAX_NETWORK_INPUTS];
    for (ptrdiff_t i = 0; i < d; i++, first += h) {
        float squares[4] = {1e-6f};
        for (ptrdiff_t j = 0; j < h; j += 4)
            for (int v = 0; v < 4; v++) squares[v] += first[j + v] * first[j + v];
        const float pull = penalty / sqrtf(squares[0] + squares[1] + squares[2] + squares[3]);
        for (ptrdiff_t j = 0; j < h; j++) gradient.first[i * h + j] += pull * first[j];
        pulls[i] = 1e-6f;
    }
    const ptrdiff_t end = net->outputs * width;
    for (ptrdiff_t at = 0; at < end; at += width)
        for (ptrdiff_t i = 0; i < d; i++) pulls[i] += linear[at + i] * linear[at + i];
    for (ptrdiff_t i = 0; i < d; i++) pulls[i] = penalty / sqrtf(pulls[i]);
    for (ptrdiff_t at = 0; at < end; at += width)
        for (ptrdiff_t i = 0; i < d; i++) gradient.top[at + h + 1 + i] += pulls[i] * linear[at + i];
}

static void take_step(const hl_lesson *lesson, ptrdiff_t step) {
    hl_network net = *lesson->network;
    hl_optimiser *optimiser = lesson->optimiser;
    const ptrdiff_t count = lesson->batch;
    const int32_t *chosen = lesson->batches + step * count;
    const float rate = lesson->rates[step];
    const hl_kernels *run = net.kernels;
    const ptrdiff_t size = hl_network_size(&net), d = net.inputs, h = net.hidden;
    float *memory = optimiser->memory;
    workspace *w = (workspace *)(memory + 3 * size);
    const layers gradient = layers_of(&net, memory);
    const traces kept = {w->lower, w->top, w->slopes[0], w->slopes[1], w->spare[0]};
    HL_EACH_ROW (r) w->inputs[d].at[r] = w->lower[h].at[r] = w->top[h].at[r] = 1;
    hl_network_rough(&net, &w->forward);
    if (can_pair(&net))
        w->backward.unit = run->pair(h, h / 2, layers_of(&net, net.weights).second, w->backward.at);

    /* The loss is summed, not averaged: Adam is blind to the gradient's scale. */
    for (ptrdiff_t done = 0; done < count; done += HL_BLOCK) {
        const ptrdiff_t rows = count - done < HL_BLOCK ? count - done : HL_BLOCK;
        hl_to_columns(run, rows, d, lesson->inputs, chosen + done, w->inputs);
        hl_to_columns(run, rows, lesson->n_targets, lesson->targets, chosen + done, w->targets);
        forward(&net, w->inputs, kept, w->outputs);
        lesson->loss[run->isa](lesson->settings, w->outputs, w->targets, w->errors);
        for (ptrdiff_t i = 0; rows < HL_BLOCK && i < net.outputs; i++)
            memset(w->errors[i].at + rows, 0, (HL_BLOCK - rows) * sizeof(float));
        backward(&net, w, gradient, done > 0);
    }
    if (optimiser->sparsity > 0) penalise(&net, optimiser->sparsity * (float)count, gradient);
    /* Only the second moment's bias is corrected. That of the first serves as a warm-up. */
    const float correction = sqrtf(1 - powf(HL_ADAM_MEMORY, (float)++optimiser->steps));
    run->adam(size, net.weights, memory, memory + size, memory + 2 * size, rate * correction,
              1 - rate * optimiser->decay);
}

typedef struct {
    const hl_lesson *lessons;
    int64_t first, end;
} course;

static void take_steps(void *context, int32_t item, int32_t worker) {
    (void)worker;
    const course *c = context;
    const hl_lesson *lesson = c->lessons + item;
    for (ptrdiff_t step = c->first; step < c->end && step < lesson->steps; step++)
        take_step(lesson, step);
}

void hl_learn(const hl_lesson *lessons, int32_t count, int64_t first, int64_t end,
              int32_t threads) {
    hl_parallel_for(count, threads, take_steps, &(course){lessons, first, end});
}

HL_KERNEL void squared_loss(HL_LOSS_PARAMETERS) {
    for (ptrdiff_t i = 0; i < *(const int *)settings; i++)
        HL_EACH_ROW (r) slopes[i].at[r] = outputs[i].at[r] - targets[i].at[r];
}
HL_LOSS(squared_loss)

HL_KERNEL void difference_loss(HL_LOSS_PARAMETERS) {
    (void)settings;
    HL_INDEPENDENT
    for (ptrdiff_t r = 0; r < HL_BLOCK; r += 2) {
        const float error = outputs->at[r + 1] - outputs->at[r] - targets->at[r];
        slopes->at[r + 1] = hl_clip(error, -0.02f, 0.02f);
        slopes->at[r] = -slopes->at[r + 1];
    }
}
HL_LOSS(difference_loss)
