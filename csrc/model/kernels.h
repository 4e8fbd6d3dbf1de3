/* The inner loops of the networks, in float32, for one set of vector instructions.
 *
 * At these sizes a whole step of learning runs at 170 to 200 GFLOP/s with AVX-512 and about 110
 * with AVX2, where OpenBLAS's bare product gives 65 to 120 (one Zen 5 core). The baseline gives 30.
 *
 * The sets round differently, since the wider ones fuse multiplications with additions. */
#ifndef HL_KERNELS_H
#define HL_KERNELS_H

#include <stdint.h>

enum {
    HL_LANES = 16, /* the rows of a product are a multiple of this long */
    HL_BLOCK = 64, /* rows that are worked on at once, which then stay in the cache */
};

/* Element (i, j) is at[i * down + j * across]. */
typedef struct {
    const float *at;
    int32_t down, across;
} hl_strided;

/* One factor, max(slope * input + offset, floor), of a term of a trend. The last factor of a term
 * names the output that gains the product times the coefficient. The others name -1. */
typedef struct {
    int32_t input, output;
    float slope, offset, floor, coefficient;
} hl_factor;

typedef struct {
    /* c[m][n] = start + a[m][k] b[k][n]. Rows of start are start_down apart, and may be c's own. */
    void (*product)(int32_t m, int32_t n, int32_t k, hl_strided a, const float *b,
                    const float *start, int32_t start_down, float *c);

    /* Applies a smooth rectifier in place, and writes its slopes unless they are NULL. */
    void (*activate)(int32_t count, float *values, float *slopes);

    void (*multiply)(int32_t count, float *values, const float *factors);

    /* One step of Adam (Kingma and Ba, 2015), after which each weight is multiplied by `keep`. */
    void (*adam)(int32_t count, float *weights, const float *gradient, float *mean, float *square,
                 float rate, float keep);

    /* Adds a trend to sums[output][HL_BLOCK], given inputs[input][HL_BLOCK]. */
    void (*trend)(int32_t count, const hl_factor *factors, const float *inputs, float *sums);
} hl_kernels;

#define HL_ADAM_MEMORY 0.99f /* of the squared gradient */

const hl_kernels *hl_kernels_chosen(void);

#endif
