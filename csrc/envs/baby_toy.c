#include "baby_toy.h"

#include <string.h>

enum { UP, DOWN, LEFT, RIGHT, CLOCKWISE, COUNTER_CLOCKWISE, PUSH, N_ACTIONS };
enum { N_SHAPES = 3, PLACES = HL_TOY_SIDE - HL_TOY_SPRITE + 1 };
enum { N_STATES = HL_TOY_POSES * PLACES * PLACES };

static const double MOVE_REWARD = -0.1, FIT_REWARD = 100, MISFIT_REWARD = -10;

/* A shape is a convex polygon. Each side has a normal, in turns, and a distance from the centre. */
static const struct {
    int32_t first_pose, turns, hole_row, hole_column, n_sides, normals[4];
    double distances[4];
} SHAPES[N_SHAPES] = {
    {0, 4, 1, 1, 3, {3, 7, 11}, {2.2, 2.2, 2.2}},
    {4, 3, 1, 14, 4, {0, 3, 6, 9}, {2.6, 2.6, 2.6, 2.6}},
    {7, 6, 14, 8, 4, {0, 3, 6, 9}, {4.2, 1.45, 4.2, 1.45}},
};

typedef struct {
    int32_t shape, row, column, turn;
} block;

static double cosine(int32_t turns) {
    static const double half_circle[6] = {1, 0.8660254037844386, 0.5, 0, -0.5, -0.8660254037844386};
    return turns % 12 < 6 ? half_circle[turns % 6] : -half_circle[turns % 6];
}

/* Tells whether a turned shape covers the pixel u right of its centre and v below it. */
static bool covers(int32_t shape, int32_t turn, int32_t u, int32_t v) {
    for (int32_t side = 0; side < SHAPES[shape].n_sides; side++) {
        const int32_t normal = SHAPES[shape].normals[side] + turn;
        if (u * cosine(normal) + v * cosine(normal + 9) > SHAPES[shape].distances[side])
            return false;
    }
    return true;
}

/* Draws by exclusive or, so that a block over a hole still shows, and no two states look alike. */
static void draw(const hl_baby_toy *toy, block b, double *bitmap) {
    const int32_t pose = SHAPES[b.shape].first_pose + b.turn;
    for (int32_t v = 0; v < HL_TOY_SPRITE; v++) {
        double *line = bitmap + (b.row + v) * HL_TOY_SIDE + b.column;
        for (int32_t u = 0; u < HL_TOY_SPRITE; u++)
            line[u] = (int32_t)line[u] ^ toy->sprites[pose][v][u];
    }
}

static int32_t number_of(block b) {
    return ((SHAPES[b.shape].first_pose + b.turn) * PLACES + b.row) * PLACES + b.column;
}

static block block_of(int32_t number) {
    const int32_t pose = number / (PLACES * PLACES);
    int32_t shape = N_SHAPES - 1;
    while (pose < SHAPES[shape].first_pose) shape--;
    return (block){shape, number / PLACES % PLACES, number % PLACES,
                   pose - SHAPES[shape].first_pose};
}

static block block_at(const double *state) {
    return (block){(int32_t)state[0], (int32_t)state[1], (int32_t)state[2], (int32_t)state[3]};
}

static bool allows(block b, int32_t action) {
    return !(action == UP && b.row == 0) && !(action == DOWN && b.row == PLACES - 1) &&
           !(action == LEFT && b.column == 0) && !(action == RIGHT && b.column == PLACES - 1);
}

/* The physics. A masked move stays put. */
static hl_outcome try_action(block b, int32_t action) {
    if (action == PUSH) {
        const bool fits = b.turn == 0 && b.row == SHAPES[b.shape].hole_row &&
                          b.column == SHAPES[b.shape].hole_column;
        return (hl_outcome){number_of(b), fits, 1, fits ? FIT_REWARD : MISFIT_REWARD};
    }
    if (allows(b, action)) {
        const int32_t turns = SHAPES[b.shape].turns;
        b.row += (action == DOWN) - (action == UP);
        b.column += (action == RIGHT) - (action == LEFT);
        b.turn = (b.turn + turns + (action == CLOCKWISE) - (action == COUNTER_CLOCKWISE)) % turns;
    }
    return (hl_outcome){number_of(b), false, 1, MOVE_REWARD};
}

static void show(const void *model, int32_t number, double *obs) {
    const hl_baby_toy *toy = model;
    memcpy(obs, toy->board, sizeof toy->board);
    draw(toy, block_of(number), obs);
}

static hl_status arrive(const hl_baby_toy *toy, int32_t number, double *state, hl_step *out) {
    const block b = block_of(number);
    state[0] = b.shape;
    state[1] = b.row;
    state[2] = b.column;
    state[3] = b.turn;
    show(toy, number, out->obs);
    for (int32_t a = 0; a < N_ACTIONS; a++) out->mask[a] = allows(b, a);
    return HL_OK;
}

static hl_status reset(const void *model, double *state, hl_rng *rng, hl_step *out) {
    return arrive(model, hl_rng_below(rng, N_STATES), state, out);
}

static hl_status step(const void *model, double *state, hl_rng *rng, const double *action,
                      hl_step *out) {
    (void)rng;
    const hl_outcome outcome = try_action(block_at(state), (int32_t)*action);
    out->reward = outcome.reward;
    out->terminated = outcome.terminal;
    return arrive(model, outcome.next, state, out);
}

static hl_status show_state(const void *model, const double *state, hl_rng *rng, hl_step *out) {
    (void)rng;
    double copy[4];
    return arrive(model, number_of(block_at(state)), copy, out);
}

static bool contains(const void *model, const double *state) {
    (void)model;
    return hl_is_index(state[0], N_SHAPES) && hl_is_index(state[1], PLACES) &&
           hl_is_index(state[2], PLACES) && hl_is_index(state[3], SHAPES[(int32_t)state[0]].turns);
}

static bool is_start(const void *model, int32_t number) {
    (void)model, (void)number;
    return true;
}

static int32_t outcomes(const void *model, int32_t number, int32_t action, hl_outcome *out) {
    (void)model;
    const block b = block_of(number);
    *out = try_action(b, action);
    return allows(b, action);
}

hl_env hl_baby_toy_env(hl_baby_toy *toy) {
    static const hl_finite finite = {N_STATES, show, is_start, outcomes};
    const int32_t centre = HL_TOY_SPRITE / 2;
    memset(toy, 0, sizeof *toy);
    for (int32_t shape = 0; shape < N_SHAPES; shape++) {
        for (int32_t turn = 0; turn < SHAPES[shape].turns; turn++)
            for (int32_t v = 0; v < HL_TOY_SPRITE; v++)
                for (int32_t u = 0; u < HL_TOY_SPRITE; u++)
                    toy->sprites[SHAPES[shape].first_pose + turn][v][u] =
                        covers(shape, turn, u - centre, v - centre);
        draw(toy, (block){shape, SHAPES[shape].hole_row, SHAPES[shape].hole_column, 0}, toy->board);
    }
    return (hl_env){
        .model = toy,
        .state_dim = 4,
        .obs_dim = HL_TOY_SIDE * HL_TOY_SIDE,
        .action_dim = 1,
        .n_actions = N_ACTIONS,
        .reset = reset,
        .step = step,
        .show = show_state,
        .contains = contains,
        .finite = &finite,
    };
}
