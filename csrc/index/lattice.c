#include "lattice.h"

hl_status hl_lattice_init(hl_lattice *lattice, int32_t dim) {
    lattice->dim = dim;
    for (int32_t axis = 0; axis < dim; axis++) lattice->strides[axis] = hl_key_stride(axis);
    lattice->nodes = hl_kdtree_new(dim);
    return lattice->nodes ? HL_OK : HL_NO_MEMORY;
}

void hl_lattice_free(hl_lattice *lattice) {
    hl_keymap_free(&lattice->numbers);
    hl_kdtree_free(lattice->nodes);
}

hl_status hl_lattice_add(hl_lattice *lattice, const double *point, const hl_simplex *simplex,
                         int32_t corner) {
    double node[HL_MAX_DIM];
    for (int32_t axis = 0; axis < lattice->dim; axis++) node[axis] = (double)hl_cell(point[axis]);
    for (int32_t i = 0; i < corner; i++) node[simplex->steps[i]]++;
    HL_TRY(hl_keymap_reserve(&lattice->numbers, lattice->numbers.keys.size + 1));
    HL_TRY(hl_kdtree_add(lattice->nodes, node, 1));
    hl_keymap_add(&lattice->numbers, simplex->keys[corner]);
    return HL_OK;
}
