#include "tiles.h"

hl_status hl_tiles_init(hl_tiles *tiles, int32_t dim, int32_t tilings, int32_t limit) {
    *tiles = (hl_tiles){.dim = dim, .tilings = tilings, .limit = limit};
    tiles->shifts = malloc(sizeof *tiles->shifts * tilings * dim);
    if (!tiles->shifts) return HL_NO_MEMORY;
    for (int32_t axis = 0; axis <= dim; axis++) tiles->strides[axis] = hl_key_stride(axis);
    for (int32_t t = 0; t < tilings; t++)
        for (int32_t axis = 0; axis < dim; axis++)
            tiles->shifts[t * dim + axis] = (double)(t * (2 * axis + 1) % tilings) / tilings;
    return HL_OK;
}

void hl_tiles_free(hl_tiles *tiles) {
    hl_keymap_free(&tiles->numbers);
    free(tiles->shifts);
}

static uint64_t key_of(const hl_tiles *tiles, const double *point, int32_t tiling) {
    const double *shift = tiles->shifts + tiling * tiles->dim;
    uint64_t key = tiles->strides[tiles->dim] * (uint64_t)tiling;
    for (int32_t axis = 0; axis < tiles->dim; axis++)
        key += tiles->strides[axis] * (uint64_t)hl_cell(point[axis] + shift[axis]);
    return key;
}

static int32_t number_of(const hl_tiles *tiles, uint64_t key) {
    const int32_t number = hl_keymap_find(&tiles->numbers, key);
    if (number >= 0 || tiles->numbers.keys.size < (size_t)tiles->limit) return number;
    return (int32_t)((key >> 16) % (uint64_t)tiles->limit);
}

void hl_tiles_find(const hl_tiles *tiles, const double *point, int32_t *active) {
    for (int32_t t = 0; t < tiles->tilings; t++)
        active[t] = number_of(tiles, key_of(tiles, point, t));
}

hl_status hl_tiles_use(hl_tiles *tiles, const double *point, int32_t *active) {
    HL_TRY(hl_keymap_reserve(&tiles->numbers, tiles->numbers.keys.size + tiles->tilings));
    for (int32_t t = 0; t < tiles->tilings; t++) {
        const uint64_t key = key_of(tiles, point, t);
        active[t] = number_of(tiles, key);
        if (active[t] < 0) active[t] = hl_keymap_add(&tiles->numbers, key);
    }
    return HL_OK;
}
