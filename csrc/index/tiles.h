/* Tile coding: overlapping grids of unit cubes, each shifted along (1, 3, 5, ...).
 *
 * Tiles are numbered on first use, so the space needs no bounds. Once `limit` are in use, a new
 * one shares the number of an old one. */
#ifndef HL_TILES_H
#define HL_TILES_H

#include "keymap.h"
#include "projection.h"

enum { HL_MAX_TILINGS = 256 };

typedef struct {
    int32_t dim, tilings, limit;
    hl_keymap numbers;
    uint64_t strides[HL_MAX_DIM + 1]; /* the last axis counts tilings */
    double *shifts;                   /* [tilings][dim] */
} hl_tiles;

/* Sets up tiles that were all zeros. */
hl_status hl_tiles_init(hl_tiles *tiles, int32_t dim, int32_t tilings, int32_t limit);

void hl_tiles_free(hl_tiles *tiles);

/* Writes the number of a point's tile in each tiling, or -1 where it has none yet. */
void hl_tiles_find(const hl_tiles *tiles, const double *point, int32_t *active);

/* Writes the number of a point's tile in each tiling, numbering those that are new. */
hl_status hl_tiles_use(hl_tiles *tiles, const double *point, int32_t *active);

#endif
