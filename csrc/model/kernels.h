/* The inner loops of the networks, in float32, for one set of vector instructions.
 *
 * The sets round differently, since the wider ones fuse multiplications with additions. */
#ifndef HL_KERNELS_H
#define HL_KERNELS_H

#include <stdbool.h>

#include "columns.h"

enum { HL_LANES = 16 }; /* the rows of a product are a multiple of this long */

/* c[m][n] = a[m][k] b[k][n]. Element (i, p) of a is a[i * down + p * across], and the rows of both
 * b and c are `stride` apart. */
typedef struct {
    ptrdiff_t m, n, k;
    const float *a;
    ptrdiff_t down, across;
    const float *b;
    float *c;
    ptrdiff_t stride;
    const float *biases; /* if not NULL, row i also gains biases[i * down] */
    bool adds;           /* whether to add to c instead */
    float unit;          /* of a paired product: that of a times that of b */
} hl_product;

typedef struct {
    const char *name;
    hl_isa isa;
    void (*product)(const hl_product *);

    /* Where the processor multiplies numbers of 16 bits faster, and otherwise NULL. `pair` rounds
     * from[m][2 * n] to such numbers, packs elements j and n + j of each row into to[m][n], and
     * returns their unit. The product takes an a and a b that were both so paired along k. */
    float (*pair)(ptrdiff_t m, ptrdiff_t n, const float *from, float *to);
    void (*paired_product)(const hl_product *);

    /* Writes to[j * to_down + i] = from[i * down + j] for i below m and j below n. Given `chosen`,
     * it reads row chosen[i] in the place of row i. */
    void (*transpose)(ptrdiff_t m, ptrdiff_t n, const float *from, ptrdiff_t down,
                      const int32_t *chosen, float *to, ptrdiff_t to_down);

    /* Applies a smooth rectifier in place, and writes its slopes unless they are NULL. */
    void (*activate)(ptrdiff_t count, float *values, float *slopes);

    void (*multiply)(ptrdiff_t count, float *values, const float *factors);

    /* One step of Adam (Kingma and Ba, 2015), after which each weight is multiplied by `keep`. */
    void (*adam)(ptrdiff_t count, float *weights, const float *gradient, float *mean, float *square,
                 float rate, float keep);
} hl_kernels;

#define HL_ADAM_MEMORY 0.99f /* of the squared gradient */

/* Those of hl_isa_chosen. If HOLLER_ISA names a set, they keep to float32. */
const hl_kernels *hl_kernels_chosen(void);

/* Turns up to HL_BLOCK rows of n numbers, or those `chosen`, into columns filled up with zeros. */
void hl_to_columns(const hl_kernels *run, ptrdiff_t rows, ptrdiff_t n, const float *from,
                   const int32_t *chosen, hl_column *columns);

void hl_to_rows(const hl_kernels *run, ptrdiff_t rows, ptrdiff_t n, const hl_column *columns,
                float *to);

#endif
