/* A toddler's shape sorter, seen as a bitmap: move and turn a block onto its hole, then push.
 *
 * The state is (shape, row, column, turn): triangle, square or bar; the top left corner of the
 * block's sprite; and its clockwise turns of 30 degrees, modulo its symmetry. */
#ifndef HL_BABY_TOY_H
#define HL_BABY_TOY_H

#include "env.h"
#include "finite.h"

enum { HL_TOY_SIDE = 24, HL_TOY_SPRITE = 9, HL_TOY_POSES = 13 };

typedef struct {
    bool sprites[HL_TOY_POSES][HL_TOY_SPRITE][HL_TOY_SPRITE]; /* each shape at each turn */
    double board[HL_TOY_SIDE * HL_TOY_SIDE];                  /* the holes, without the block */
} hl_baby_toy;

/* Fills `toy` and returns the environment, which points into it.
 * Actions are up, down, left, right, clockwise, counter-clockwise and push. */
hl_env hl_baby_toy_env(hl_baby_toy *toy);

#endif
