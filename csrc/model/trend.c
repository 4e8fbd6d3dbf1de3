#include "trend.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "isa.h"
#include "parallel.h"

/* Left to itself, GCC unrolls a short inner loop and vectorises the wrong one. */
#if defined(__GNUC__) && !defined(__clang__)
#define KEEP_LOOP _Pragma("GCC unroll 4")
#else
#define KEEP_LOOP
#endif

enum { LANES = 8, BLOCK = 4 }; /* the sums of a block of dot products stay in registers */

/* Every parent times every factor, with how much of the residual each would explain. */
typedef struct {
    const double *parents, *factors;
    int32_t n_parents, n_factors;
    double *outside; /* [parent][factor], the squared length of its part outside the basis */
    double *overlap; /* [parent][factor], its dot product with the residual */
} candidates;

#define DOT_ALL_PARAMETERS                                                                         \
    const double *a, int32_t n_a, size_t stride_a, const double *b, int32_t n_b, size_t stride_b,  \
        size_t width, double *restrict out
#define SCALE_PARAMETERS                                                                           \
    const double *rows, int32_t count, const double *by, size_t width, double *restrict out

/* The loops over rows. They alone are compiled for each instruction set, and once for all uses. */
typedef struct {
    void (*dot_all)(DOT_ALL_PARAMETERS);
    double (*dot)(const double *a, const double *b, size_t width);
    void (*scale)(SCALE_PARAMETERS);
    void (*subtract)(double *restrict from, double times, const double *row, size_t length);
} kernels;

/* A ridge regression that grows by one column at a time, by Gram-Schmidt. A column is `width`
 * weighted values, padded with zeros, and then one entry for each column, which holds its ridge. */
typedef struct {
    const kernels *run;
    size_t width, length; /* of a row of values, and of a column */
    int32_t size, capacity;
    double *columns;       /* [capacity][length], orthonormal */
    double *triangle;      /* [capacity][capacity], each added column in terms of those */
    double *shares;        /* [capacity], of the target along each */
    double *residual;      /* [length] */
    double *scaled, *dots; /* working space */
} basis;

/* Writes the dot product of each of `a` with each of `b`, over a multiple of LANES. */
HL_KERNEL void dot_all(DOT_ALL_PARAMETERS) {
    for (int32_t i = 0; i < n_a; i += 2)
        for (int32_t j = 0; j < n_b; j += BLOCK) {
            const double *x = a + i * stride_a, *y = x + (i + 1 < n_a) * stride_a, *z[BLOCK];
            for (int k = 0; k < BLOCK; k++) z[k] = b + (j + k < n_b ? j + k : j) * stride_b;
            double sums[2 * BLOCK][LANES] = {{0}};
            for (size_t r = 0; r < width; r += LANES) {
                KEEP_LOOP
                for (int lane = 0; lane < LANES; lane++)
                    for (int k = 0; k < BLOCK; k++) {
                        sums[k][lane] += x[r + lane] * z[k][r + lane];
                        sums[BLOCK + k][lane] += y[r + lane] * z[k][r + lane];
                    }
            }
            for (int k = 0; k < 2 * BLOCK; k++) {
                const double *s = sums[k];
                if (i + k / BLOCK < n_a && j + k % BLOCK < n_b)
                    out[(size_t)(i + k / BLOCK) * n_b + j + k % BLOCK] =
                        ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
            }
        }
}

HL_KERNEL double dot(const double *a, const double *b, size_t width) {
    double sums[LANES] = {0}, total = 0;
    for (size_t r = 0; r < width; r += LANES) {
        KEEP_LOOP
        for (int lane = 0; lane < LANES; lane++) sums[lane] += a[r + lane] * b[r + lane];
    }
    for (int lane = 0; lane < LANES; lane++) total += sums[lane];
    return total;
}

/* Writes each of `count` rows times another, entry by entry. */
HL_KERNEL void scale(SCALE_PARAMETERS) {
    for (size_t i = 0; i < (size_t)count; i++)
        for (size_t r = 0; r < width; r++) out[i * width + r] = rows[i * width + r] * by[r];
}

HL_KERNEL void subtract(double *restrict from, double times, const double *row, size_t length) {
    for (size_t r = 0; r < length; r++) from[r] -= times * row[r];
}

#define KERNELS(isa, TARGET)                                                                       \
    TARGET static void dot_all_##isa(DOT_ALL_PARAMETERS) {                                         \
        dot_all(a, n_a, stride_a, b, n_b, stride_b, width, out);                                   \
    }                                                                                              \
    TARGET static double dot_##isa(const double *a, const double *b, size_t width) {               \
        return dot(a, b, width);                                                                   \
    }                                                                                              \
    TARGET static void scale_##isa(SCALE_PARAMETERS) { scale(rows, count, by, width, out); }       \
    TARGET static void subtract_##isa(double *restrict from, double times, const double *row,      \
                                      size_t length) {                                             \
        subtract(from, times, row, length);                                                        \
    }                                                                                              \
    static const kernels isa = {dot_all_##isa, dot_##isa, scale_##isa, subtract_##isa};

KERNELS(baseline, )
KERNELS(avx2, HL_TARGET_AVX2)
KERNELS(avx512, HL_TARGET_AVX512)

/* Adds a column, unless the others already span it. */
static bool extend(basis *b, const double *values, double ridge) {
    const int32_t k = b->size;
    double *rest = b->columns + k * b->length, *along = b->triangle + k * b->capacity;
    memset(rest, 0, b->length * sizeof *rest);
    memcpy(rest, values, b->width * sizeof *rest);
    rest[b->width + k] = ridge;
    for (int32_t i = 0; i < k; i++) {
        along[i] = b->run->dot(values, b->columns + i * b->length, b->width);
        b->run->subtract(rest, along[i], b->columns + i * b->length, b->length);
    }
    along[k] = sqrt(b->run->dot(rest, rest, b->length));
    if (!(along[k] > 1e-5 * sqrt(b->run->dot(values, values, b->width)))) return false;
    for (size_t r = 0; r < b->length; r++) rest[r] *= 1 / along[k];
    b->shares[k] = b->run->dot(rest, b->residual, b->length);
    b->run->subtract(b->residual, b->shares[k], rest, b->length);
    b->size++;
    return true;
}

static void add_parent(candidates *c, const basis *b, double ridge) {
    const size_t first = (size_t)c->n_parents * c->n_factors;
    b->run->scale(c->factors, c->n_factors, c->parents + c->n_parents++ * b->width, b->width,
                  b->scaled);
    b->run->dot_all(b->scaled, c->n_factors, b->width, b->columns, b->size, b->length, b->width,
                    b->dots);
    for (int32_t f = 0; f < c->n_factors; f++) {
        const double *row = b->scaled + f * b->width, *along = b->dots + f * b->size;
        double outside = b->run->dot(row, row, b->width) + ridge * ridge;
        for (int32_t i = 0; i < b->size; i++) outside -= along[i] * along[i];
        c->outside[first + f] = outside;
        c->overlap[first + f] = b->run->dot(row, b->residual, b->width);
    }
}

/* Takes account of the basis's latest column. */
static void catch_up(candidates *c, const basis *b) {
    const double *latest = b->columns + (b->size - 1) * b->length;
    const bool few = c->n_parents < c->n_factors;
    b->run->scale(few ? c->parents : c->factors, few ? c->n_parents : c->n_factors, latest,
                  b->width, b->scaled);
    b->run->dot_all(few ? b->scaled : c->parents, c->n_parents, b->width,
                    few ? c->factors : b->scaled, c->n_factors, b->width, b->width, b->dots);
    for (int32_t i = 0; i < c->n_parents * c->n_factors; i++) {
        c->outside[i] -= b->dots[i] * b->dots[i];
        c->overlap[i] -= b->dots[i] * b->shares[b->size - 1];
    }
}

/* The most squared error that a candidate would remove, and which one that is. */
static double best(const candidates *c, int32_t *which) {
    double most = 0;
    for (int32_t i = 0; i < c->n_parents * c->n_factors; i++) {
        const double gain = c->overlap[i] * c->overlap[i] / c->outside[i];
        if (gain > most) most = gain, *which = i;
    }
    return most;
}

/* What all sums share. */
typedef struct {
    const hl_selection *task;
    const kernels *run;
    size_t width, length, pairs; /* the last is the most of anything, times the most factors */
    int32_t capacity, products;
    double *factors; /* padded */
    double *space[HL_MAX_THREADS];
} job;

static size_t padded(size_t count) { return (count + LANES - 1) / LANES * LANES; }

static double *take(double **space, size_t count) {
    *space += padded(count);
    return *space - padded(count);
}

static void select_terms(void *context, int32_t sum, int32_t worker) {
    const job *j = context;
    double *space = j->space[worker];
    const hl_selection *t = j->task;
    const size_t width = j->width, rows = (size_t)t->rows;
    const double *weights = t->weights + sum * rows, *values = t->values + sum * rows;
    int32_t *chosen = t->chosen + (size_t)sum * t->extra * 2;
    basis b = {.run = j->run, .width = width, .length = j->length, .capacity = j->capacity};
    b.columns = take(&space, b.capacity * b.length), b.residual = take(&space, b.length);
    b.scaled = take(&space, (t->inputs + 1) * width), b.dots = take(&space, j->pairs);
    b.triangle = take(&space, (size_t)b.capacity * b.capacity), b.shares = take(&space, b.capacity);
    double *places = take(&space, b.capacity); /* of each column among the coefficients */
    double *products = take(&space, j->products * width);
    candidates smooth = {products + width, j->factors, 0, t->inputs, NULL, NULL};
    /* The hinges are the parents here, since the fewer rows are the cheaper to scale. */
    candidates bent = {j->factors + t->inputs * width, products, 0, t->inputs + 1, NULL, NULL};
    smooth.outside = take(&space, j->pairs), smooth.overlap = take(&space, j->pairs);
    bent.outside = take(&space, j->pairs), bent.overlap = take(&space, j->pairs);

    memset(products, 0, width * sizeof *products);
    memset(b.residual, 0, b.length * sizeof *b.residual);
    double mean = 0, spread = 0;
    for (size_t r = 0; r < rows; r++) {
        products[r] = weights[r];
        b.residual[r] = weights[r] * values[r];
        mean += b.residual[r] / t->rows;
    }
    for (size_t r = 0; r < rows; r++) spread += (b.residual[r] - mean) * (b.residual[r] - mean);
    b.run->scale(j->factors, t->inputs, products, width, products + width);
    for (int32_t i = 0; i < t->variables; i++)
        b.run->scale(products + (1 + i) * width, 1, j->factors + i * width, width,
                     products + (1 + t->inputs + i) * width);
    for (int32_t i = 0; i <= t->inputs; i++)
        if (extend(&b, products + i * width, 0)) places[b.size - 1] = i;

    while (t->extra && smooth.n_parents < t->inputs + t->variables)
        add_parent(&smooth, &b, t->ridge);
    while (t->extra && bent.n_parents < t->hinges) add_parent(&bent, &b, t->ridge);
    const double enough = t->precision * t->precision * spread;
    int32_t count = 0;
    for (; count < t->extra; count++) {
        int32_t power = 0, hinge = 0;
        const double by_power = best(&smooth, &power);
        const double by_hinge = t->hinge_credit * best(&bent, &hinge);
        const double error = b.run->dot(b.residual, b.residual, width) + enough;
        if (fmax(by_power, by_hinge) <= error * -expm1(-t->evidence / t->rows)) break;
        if (error <= 2 * enough) break;
        const bool bends = by_hinge > by_power;
        const int32_t parent = bends ? hinge % bent.n_factors : 1 + power / t->inputs;
        const int32_t factor = bends ? t->inputs + hinge / bent.n_factors : power % t->inputs;
        double *term = products + (1 + smooth.n_parents) * width;
        b.run->scale(products + parent * width, 1, j->factors + factor * width, width, term);
        if (!extend(&b, term, t->ridge)) break;
        chosen[2 * count] = parent, chosen[2 * count + 1] = factor;
        places[b.size - 1] = 1 + t->inputs + count;
        catch_up(&smooth, &b);
        catch_up(&bent, &b);
        add_parent(&smooth, &b, t->ridge);
    }
    for (int32_t i = 2 * count; i < 2 * t->extra; i++) chosen[i] = -1;

    for (int32_t k = b.size - 1; k >= 0; k--) {
        const double *along = b.triangle + k * b.capacity, coefficient = b.shares[k] / along[k];
        b.run->subtract(b.shares, coefficient, along, (size_t)k);
        t->coefficients[(size_t)sum * b.capacity + (size_t)places[k]] = coefficient;
    }
    for (size_t r = 0; r < rows; r++) t->errors[sum * rows + r] = b.residual[r] / weights[r];
}

hl_status hl_select_terms(const hl_selection *task, int32_t count, int32_t threads) {
    job j = {.task = task, .width = padded(task->rows), .capacity = 1 + task->inputs + task->extra};
    j.length = j.width + padded(j.capacity);
    j.products = j.capacity + task->variables;
    j.pairs = padded((size_t)(j.products + task->hinges) * (task->inputs + 1));
    const size_t shared = (task->inputs + task->hinges) * j.width;
    const size_t own = (j.capacity + 1) * j.length + (task->inputs + 1 + j.products) * j.width +
                       5 * j.pairs + (j.capacity + 2) * padded(j.capacity);
    if (threads > count) threads = count;
    if (threads > HL_MAX_THREADS) threads = HL_MAX_THREADS;
    double *memory = malloc((LANES + shared + threads * own) * sizeof *memory);
    if (!memory) return HL_NO_MEMORY;

    j.factors = memory + (LANES - (uintptr_t)memory / sizeof *memory % LANES); /* aligned */
    for (int32_t i = 0; i < threads; i++) j.space[i] = j.factors + shared + i * own;
    memset(j.factors, 0, shared * sizeof *memory);
    for (size_t f = 0; f < (size_t)task->inputs + task->hinges; f++)
        memcpy(j.factors + f * j.width, task->factors + f * task->rows,
               task->rows * sizeof *memory);
    const kernels *const versions[HL_ISA_COUNT] = {&baseline, &avx2, &avx512};
    j.run = versions[hl_isa_chosen()];
    hl_parallel_for(count, threads, select_terms, &j);
    free(memory);
    return HL_OK;
}
