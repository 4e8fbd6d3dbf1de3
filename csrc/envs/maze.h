/* A grid world with mines, walls and goals. The state and the observation are (row, column). */
#ifndef HL_MAZE_H
#define HL_MAZE_H

#include "env.h"
#include "finite.h"

enum { HL_FLOOR, HL_START, HL_WALL, HL_GOAL };

/* The caller fills all but `finite`, and keeps the arrays alive. */
typedef struct {
    int32_t rows, columns, n_starts;
    const uint8_t *kinds;  /* [rows][columns]; a mine is a floor with a bad reward */
    const double *rewards; /* [rows][columns], paid on entering */
    const int32_t *starts; /* [n_starts], the cells of kind HL_START */
    double stay_reward;    /* paid for a move that is blocked */
    double slip;           /* the chance of veering, half of it to each side */
    hl_finite finite;
} hl_maze;

/* The environment, which points into `maze`. Actions are up, down, left and right. */
hl_env hl_maze_env(hl_maze *maze);

#endif
