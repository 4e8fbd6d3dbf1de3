/* A network with two hidden layers, and a linear path from its inputs straight to its outputs.
 *
 * Its weights are one array: first[inputs + 1][hidden] and second[hidden + 1][hidden], whose extra
 * rows hold biases, then top[outputs][hl_top_width]. A row of the top holds an output's weights on
 * the second layer's units, its bias, its weights on the inputs, and padding. */
#ifndef HL_NETWORK_H
#define HL_NETWORK_H

#include "kernels.h"

enum { HL_MAX_HIDDEN = 128, HL_MAX_WIDTH = 128, HL_MAX_NETWORK_INPUTS = 192 };

typedef struct {
    _Alignas(64) float at[HL_MAX_HIDDEN * HL_MAX_HIDDEN / 2];
    float unit;
} hl_pairs;

typedef struct {
    const hl_kernels *kernels;
    int32_t inputs, hidden, outputs; /* hidden is a multiple of HL_LANES */
    float *weights;
    const hl_pairs *pairs; /* the second layer in 16 bits, or NULL: see hl_network_rough */
} hl_network;

int32_t hl_top_width(const hl_network *network);
int32_t hl_network_size(const hl_network *network);

/* Lets a copy of the struct trade precision for speed, until its weights change. If the network is
 * wide and its kernels can pair, the second layer's factors are then rounded to 16 bits. */
void hl_network_rough(hl_network *copy, hl_pairs *room);

/* The outputs of one block. */
void hl_network_block(const hl_network *network, const hl_column *inputs, hl_column *outputs);

/* The outputs of one row, without the cost of a block. They round differently. */
void hl_network_row(const hl_network *network, const float *inputs, float *outputs);

/* Writes outputs[rows][outputs], given inputs[rows][inputs]. */
void hl_network_forward(const hl_network *network, int32_t rows, const float *inputs,
                        float *outputs, int32_t threads);

/* Writes the slope of each row's loss in each output. */
#define HL_LOSS_PARAMETERS                                                                         \
    const void *settings, const hl_column *outputs, const hl_column *targets, hl_column *slopes
typedef void (*hl_loss)(HL_LOSS_PARAMETERS);

/* Defines the table hl_<name>, of an HL_KERNEL's version for each hl_isa. */
#define HL_LOSS(name)                                                                              \
    HL_COMPILE(name, (HL_LOSS_PARAMETERS), (settings, outputs, targets, slopes))                   \
    const hl_loss hl_##name[HL_ISA_COUNT] = HL_VERSIONS(name);

/* Half the squared error of each output. Its settings are an int, their number. */
extern const hl_loss hl_squared_loss[HL_ISA_COUNT];

/* Huber's loss on each odd row's output less that of the row before. It has no settings. */
extern const hl_loss hl_difference_loss[HL_ISA_COUNT];

typedef struct {
    float *memory; /* hl_optimiser_size floats, aligned like a column, which are zero at first */
    int64_t steps;
    float decay;
    float sparsity; /* a penalty on the length of each input's weights, which drops idle inputs */
} hl_optimiser;

int32_t hl_optimiser_size(const hl_network *network);

/* Each step goes down the loss of one batch of examples. */
typedef struct {
    const hl_network *network;
    hl_optimiser *optimiser;
    const hl_loss *loss;
    const void *settings;
    const float *inputs, *targets;
    int32_t n_targets;      /* in a row; at most HL_MAX_WIDTH */
    int64_t steps, batch;   /* the batch is its number of rows */
    const int32_t *batches; /* [steps][batch] */
    const float *rates;     /* [steps] */
} hl_lesson;

/* Takes what each lesson has of the steps from `first` to below `end`, in 16 bits where the
 * kernels can pair. The lessons must be for different networks, and are shared among threads. The
 * last gradient stays at the start of each optimiser's memory. */
void hl_learn(const hl_lesson *lessons, int32_t count, int64_t first, int64_t end, int32_t threads);

#endif
