/* The points with whole coordinates, made into nodes on demand.
 *
 * A point is interpolated between the dim + 1 corners of its simplex in Kuhn's triangulation. Along
 * each axis that spreads weight as multilinear interpolation does, which needs 2^dim corners. */
#ifndef HL_LATTICE_H
#define HL_LATTICE_H

#include "kdtree.h"
#include "keymap.h"
#include "projection.h"

typedef struct {
    int32_t dim;
    hl_keymap numbers;
    hl_kdtree *nodes; /* their coordinates, under the same numbers */
    uint64_t strides[HL_MAX_DIM];
} hl_lattice;

/* Corner 0 is the point rounded down, and each further corner is one step on from the last. */
typedef struct {
    uint64_t keys[HL_MAX_DIM + 1];
    double weights[HL_MAX_DIM + 1];
    int32_t steps[HL_MAX_DIM]; /* the axis of each step */
} hl_simplex;

/* Sets up a lattice that was all zeros. */
hl_status hl_lattice_init(hl_lattice *lattice, int32_t dim);

void hl_lattice_free(hl_lattice *lattice);

/* Makes a node at a corner of a point's simplex that has none. It takes the next number. */
hl_status hl_lattice_add(hl_lattice *lattice, const double *point, const hl_simplex *simplex,
                         int32_t corner);

static inline int32_t hl_lattice_size(const hl_lattice *lattice) {
    return (int32_t)lattice->numbers.keys.size;
}

/* Finds the simplex that holds a point. */
static inline void hl_lattice_locate(const hl_lattice *lattice, const double *point,
                                     hl_simplex *simplex) {
    const int32_t dim = lattice->dim;
    double fractions[HL_MAX_DIM], last = 1; /* largest first */
    uint64_t key = 0;
    for (int32_t axis = 0; axis < dim; axis++) {
        const int64_t cell = hl_cell(point[axis]);
        const double fraction = point[axis] - (double)cell;
        key += lattice->strides[axis] * (uint64_t)cell;
        int32_t at = axis;
        for (; at > 0 && fractions[at - 1] < fraction; at--)
            fractions[at] = fractions[at - 1], simplex->steps[at] = simplex->steps[at - 1];
        fractions[at] = fraction, simplex->steps[at] = axis;
    }
    for (int32_t i = 0; i < dim; last = fractions[i++]) {
        simplex->keys[i] = key, simplex->weights[i] = last - fractions[i];
        key += lattice->strides[simplex->steps[i]];
    }
    simplex->keys[dim] = key, simplex->weights[dim] = last;
}

/* Whether a simplex holds all that is within `reach`, along each axis, of the point it was found
 * for. */
static inline bool hl_simplex_holds(const hl_simplex *simplex, int32_t dim, const double *reach) {
    for (int32_t i = 0; i <= dim; i++) {
        const double before = i ? reach[simplex->steps[i - 1]] : 0;
        if (simplex->weights[i] < before + (i < dim ? reach[simplex->steps[i]] : 0)) return false;
    }
    return true;
}

#endif
