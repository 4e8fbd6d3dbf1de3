/* The state of a controller's loop, and the constant design that it runs. Nothing is allocated. */

#ifndef HL_DESIGN_H
#define HL_DESIGN_H

#include "control/interface.h"
#include "model/response.h"

#ifndef HL_ACTIONS
#define HL_ACTIONS 6
#define HL_OUTPUTS 8   /* readings with a target or a limit */
#define HL_SIGNALS 16  /* actions, and then measured disturbances */
#define HL_MEMORY 4096 /* samples of each that are kept: a power of two past the longest delay */
#endif
#define HL_POINTS 40 /* times at which a plan is judged */
#define HL_KNOTS 10  /* moves in a plan */
#define HL_CODES 96
#define HL_UNKNOWNS (HL_KNOTS * HL_ACTIONS)
#define HL_ROWS (2 * HL_POINTS * HL_OUTPUTS + 3 * HL_UNKNOWNS)
#define HL_FAR 21 /* in half ranges of the log from its middle: no true value lies beyond */

typedef struct {
    unsigned now;
    double samples[HL_SIGNALS][HL_MEMORY];
} hl_history;

typedef struct {
    double last; /* its last sound reading, scaled */
    int faults;  /* in a row since then */
} hl_health;

/* The load on an output, by how far it would move the reading. */
typedef struct {
    double now, lately; /* when the reading last changed, and its mean over the last few spans */
} hl_load;

/* How much more than its margin is kept from a reading's limits, since loads have passed them. */
typedef struct {
    double size, earlier; /* now, and when the reading was last within them */
    int is_armed;         /* it has been within them under the controller's own moves */
} hl_retreat;

/* A spell for which a reading has stood still. Sizes are scaled. */
typedef struct {
    int age, overdue;     /* samples since it began, and since the reading should have moved */
    double recent;        /* the reading, smoothed */
    double level, hidden; /* the reading's mean, and how far it may have moved unseen */
    double loads[HL_OUTPUTS], excuse; /* as it began, and what their changes might account for */
    double upset;                     /* how far its own load had just changed */
    double inputs[HL_INPUTS];         /* those that had just arrived */
    hl_estimate due;                  /* what the inputs should have made of it */
} hl_spell;

typedef struct {
    double value, low, high, weight, slope[HL_UNKNOWNS];
    double change; /* along the direction that is being tried */
    int side;      /* 1 if it pays now */
} hl_row;

struct hl_state {
    int has_begun, has_move, wait;
    int doubts;              /* strange readings before the start */
    int is_guess;            /* the move is only a stand-in for what is being applied */
    int is_nearing;          /* actions that began outside the log are on their way into it, */
    double outside;          /* from which this has been their least distance */
    int culprit;             /* the place of the reading or the target that an error is about */
    double move[HL_ACTIONS]; /* the last that was made or applied, in the log's units */
    double targets[HL_OUTPUTS], plan[HL_UNKNOWNS];
    hl_health disturbance[HL_SIGNALS], sensor[HL_OUTPUTS];
    hl_estimate estimate[HL_OUTPUTS];
    hl_load load[HL_OUTPUTS];
    hl_retreat retreat[HL_OUTPUTS];
    hl_spell spell[HL_OUTPUTS];
    hl_history history;
    int rows; /* the rest is working space */
    hl_row row[HL_ROWS];
    double hessian[HL_UNKNOWNS][HL_UNKNOWNS], factor[HL_UNKNOWNS][HL_UNKNOWNS];
};

/* ---- An exported header needs only what is above. ---- */

typedef struct {
    int place;            /* in the array of readings */
    double centre, scale; /* the log's middle, and half its range */
    double leap;          /* scaled: a change in one sample that is not to be believed at once */
} hl_sensor;

typedef struct {
    double centre, scale, low, high, rate; /* in the log's units */
    double usual, effort; /* scaled: its mean in the log, and the price of a move */
    int output, input;    /* where its curve is, or -1 */
} hl_actuator;

typedef struct {
    int target, lead;      /* its place among the targets or -1; samples before a move shows */
    double least, most;    /* the targets that may be set, in the log's units */
    double floor, ceiling; /* scaled limits, with their margin */
    double pace;           /* samples that its response takes */
    double span;           /* the same with its dead time */
    double margin;         /* scaled: what has been taken off each limit */
    double grain, flicker; /* scaled: its sensor's least step, and how far it moves at rest */
} hl_aim;

typedef struct {
    int actions, signals, outputs;
    int hold;                 /* samples from one plan to the next */
    int times[HL_POINTS + 1]; /* counted from an output's lead */
    int knots[HL_KNOTS + 1];  /* when each move starts */
    double pace;              /* samples that a response takes */
    double damping;           /* the time constant with which errors should fade */
    double caution;           /* the weight of a limit, against that of a target */
    float codes[HL_CODES];    /* numbers that instruments write for a fault */
    hl_actuator actuator[HL_ACTIONS];
    hl_sensor disturbance[HL_SIGNALS], sensor[HL_OUTPUTS];
    hl_aim aim[HL_OUTPUTS];
    hl_response response[HL_OUTPUTS];
} hl_design;

/* The sum of an input over the past, between two numbers of samples ago. */
static inline double hl_past(const hl_response *r, int j, const hl_history *h, double recent,
                             double early) {
    double sum = 0, slope;
    for (unsigned k = (unsigned)recent; k < early; k++) {
        const double share = (k + 1 < early ? k + 1 : early) - (k > recent ? k : recent);
        sum += share * hl_input(r, j, h->samples[r->source[j]][(h->now - k) % HL_MEMORY], &slope);
    }
    return sum;
}

/* The inputs that reached a response during the last sample. */
static inline void hl_arrived(const hl_response *r, const hl_history *h, double *v) {
    for (int j = 0; j < r->inputs; j++) v[j] = hl_past(r, j, h, r->delay[j], r->delay[j] + 1);
}

static inline void hl_steady_inputs(const hl_response *r, const double *signals, double *v) {
    double slope;
    for (int j = 0; j < r->inputs; j++) v[j] = hl_input(r, j, signals[r->source[j]], &slope);
}

static inline double hl_scaled(const hl_actuator *a, double action) {
    return (action - a->centre) / a->scale;
}

#endif
