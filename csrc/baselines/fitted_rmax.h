/* Fitted R-max (Jong and Stone): a kernel model of the transitions seen, solved on a lattice, in
 * which an action that has too little data is worth the most that anything can be.
 *
 * Nodes are made where the agent has been and wherever a modelled node leads, and are modelled in
 * order of number. A model depends only on the instances that there were when it was made, so
 * their count is all that need be saved of it. */
#ifndef HL_FITTED_RMAX_H
#define HL_FITTED_RMAX_H

#include "index/lattice.h"
#include "instances.h"
#include "runtime/experience.h"
#include "sweeping.h"
#include "tracker.h"

typedef struct {
    int32_t n_actions, max_nodes;
    int32_t planning_steps; /* updates of the sweeper after a step */
    double breadth;         /* of the kernel, in spacings of the lattice */
    double min_fraction, gamma;
    double tolerance; /* as a share of the mean size of a reward */
    double staleness; /* the share of new weight that a node's model may lack */
    double horizon;   /* how many steps' rewards a value can hold */
    double v_max;     /* or NaN, to take it from the rewards seen */
} hl_rmax_settings;

typedef struct {
    double lowest, highest, highest_last, total_size;
} hl_rewards_seen;

/* When a choice was last modelled, and what it takes to have it modelled again. */
typedef struct {
    float lightest, reach2; /* of its neighbourhood */
    float slack;            /* the weight of new neighbours that it can do without */
    int32_t samples;
} hl_freshness;

typedef struct {
    hl_rmax_settings settings;
    hl_projection projection;
    hl_kernel kernel;
    hl_rng rng;

    /* The caller may set these before the first transition. */
    hl_filter filter;                         /* without gains, readings are taken as they are */
    double low[HL_MAX_DIM], high[HL_MAX_DIM]; /* where successors stop, unless data lie beyond */

    hl_experience experience;
    hl_rewards_seen rewards;
    hl_instances *instances; /* by action */

    hl_lattice lattice;
    hl_sweeper sweeper;               /* its states are the lattice's nodes */
    int32_t modelled;                 /* how many nodes have their models */
    HL_ARRAY(hl_freshness) freshness; /* by choice */

    /* Working space. */
    hl_neighbourhood near;
    hl_neighbours nodes_near;
    HL_ARRAY(hl_successor) successors;
    HL_ARRAY(int32_t) places; /* of each node among the successors, or -1 */
    double *q;
} hl_rmax;

/* Sets up an agent that was all zeros, and fills in its table. The projection's unit is the
 * lattice's spacing. */
hl_status hl_rmax_init(hl_rmax *agent, const hl_rmax_settings *settings,
                       const hl_projection *projection, hl_agent *table);

void hl_rmax_free(hl_rmax *agent);

/* Stores a transition without planning. */
hl_status hl_rmax_remember(hl_rmax *agent, const hl_transition *transition);

/* Gives the sweeper the kernel model of an action at a node. */
hl_status hl_rmax_model_choice(hl_rmax *agent, int32_t node, int32_t action);

/* Models nodes in order, until `count` have their models or none is left. */
hl_status hl_rmax_model(hl_rmax *agent, int32_t count);

/* Makes the node that is at, or next below, a point. */
hl_status hl_rmax_add_node(hl_rmax *agent, const double *point);

#endif
