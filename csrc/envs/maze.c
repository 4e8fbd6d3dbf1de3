#include "maze.h"

enum { UP, DOWN, LEFT, RIGHT, N_ACTIONS };

/* The cell that a move leads to: the same one if the edge or a wall is in the way. */
static int32_t beside(const hl_maze *maze, int32_t cell, int32_t move) {
    const int32_t row = cell / maze->columns + (move == DOWN) - (move == UP);
    const int32_t column = cell % maze->columns + (move == RIGHT) - (move == LEFT);
    if (row < 0 || row >= maze->rows || column < 0 || column >= maze->columns) return cell;
    const int32_t next = row * maze->columns + column;
    return maze->kinds[next] == HL_WALL ? cell : next;
}

/* Blocked moves are masked, except in a cell that has no others. */
static void write_mask(const hl_maze *maze, int32_t cell, uint8_t *mask) {
    bool any = false;
    for (int32_t a = 0; a < N_ACTIONS; a++) any |= mask[a] = beside(maze, cell, a) != cell;
    for (int32_t a = 0; a < N_ACTIONS; a++) mask[a] |= !any;
}

static hl_outcome enter(const hl_maze *maze, int32_t cell, int32_t move, double probability) {
    const int32_t next = beside(maze, cell, move);
    const double reward = next == cell ? maze->stay_reward : maze->rewards[next];
    return (hl_outcome){next, maze->kinds[next] == HL_GOAL, probability, reward};
}

/* The physics: every outcome of an action, masked or not. */
static int32_t try_action(const hl_maze *maze, int32_t cell, int32_t action, hl_outcome *out) {
    int32_t count = 0;
    if (maze->slip < 1) out[count++] = enter(maze, cell, action, 1 - maze->slip);
    if (maze->slip > 0) {
        const bool vertical = action == UP || action == DOWN;
        out[count++] = enter(maze, cell, vertical ? LEFT : UP, maze->slip / 2);
        out[count++] = enter(maze, cell, vertical ? RIGHT : DOWN, maze->slip / 2);
    }
    return count;
}

static void show(const void *model, int32_t cell, double *obs) {
    const hl_maze *maze = model;
    obs[0] = cell / maze->columns;
    obs[1] = cell % maze->columns;
}

static int32_t cell_of(const hl_maze *maze, const double *state) {
    return (int32_t)state[0] * maze->columns + (int32_t)state[1];
}

static hl_status arrive(const hl_maze *maze, int32_t cell, double *state, hl_step *out) {
    show(maze, cell, state);
    show(maze, cell, out->obs);
    write_mask(maze, cell, out->mask);
    return HL_OK;
}

static hl_status reset(const void *model, double *state, hl_rng *rng, hl_step *out) {
    const hl_maze *maze = model;
    return arrive(maze, maze->starts[hl_rng_below(rng, maze->n_starts)], state, out);
}

static hl_status step(const void *model, double *state, hl_rng *rng, const double *action,
                      hl_step *out) {
    hl_outcome all[HL_MAX_OUTCOMES];
    const int32_t count = try_action(model, cell_of(model, state), (int32_t)*action, all);
    const hl_outcome *drawn = all;
    double chance = count > 1 ? hl_rng_uniform(rng) : 0;
    while (drawn < all + count - 1 && (chance -= drawn->probability) >= 0) drawn++;
    out->reward = drawn->reward;
    out->terminated = drawn->terminal;
    return arrive(model, drawn->next, state, out);
}

static hl_status show_state(const void *model, const double *state, hl_rng *rng, hl_step *out) {
    (void)rng;
    double copy[2];
    return arrive(model, cell_of(model, state), copy, out);
}

static bool contains(const void *model, const double *state) {
    const hl_maze *maze = model;
    return hl_is_index(state[0], maze->rows) && hl_is_index(state[1], maze->columns) &&
           maze->kinds[cell_of(maze, state)] != HL_WALL;
}

static bool is_start(const void *model, int32_t cell) {
    return ((const hl_maze *)model)->kinds[cell] == HL_START;
}

static int32_t outcomes(const void *model, int32_t cell, int32_t action, hl_outcome *out) {
    const hl_maze *maze = model;
    if (maze->kinds[cell] == HL_WALL || maze->kinds[cell] == HL_GOAL) return 0;
    uint8_t mask[N_ACTIONS];
    write_mask(maze, cell, mask);
    return mask[action] ? try_action(maze, cell, action, out) : 0;
}

hl_env hl_maze_env(hl_maze *maze) {
    maze->finite = (hl_finite){maze->rows * maze->columns, show, is_start, outcomes};
    return (hl_env){
        .model = maze,
        .state_dim = 2,
        .obs_dim = 2,
        .action_dim = 1,
        .n_actions = N_ACTIONS,
        .reset = reset,
        .step = step,
        .show = show_state,
        .contains = contains,
        .finite = &maze->finite,
    };
}
