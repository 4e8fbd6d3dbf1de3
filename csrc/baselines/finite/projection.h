/* CAPI's projection: a best-first search forward from one state, through a model. */
#ifndef HL_AGENTS_PROJECTION_H
#define HL_AGENTS_PROJECTION_H

#include <math.h>

#include "mdp.h"

/* A state that the search reached, with the cheapest path to it. */
typedef struct {
    int32_t state, parent, action, depth; /* the root is node 0, and its parent is -1 */
    double cost, reward, discount;        /* the path's: discounted reward, and gamma^depth */
    bool terminal, expanded;
} hl_node;

typedef struct {
    double cost;
    int32_t node;
} hl_open;

/* The last search, and its memory. An empty one is all zeros. */
typedef struct {
    HL_ARRAY(hl_node) nodes;
    HL_ARRAY(int32_t) order;   /* the expanded nodes, nearest first */
    bool stochastic;           /* whether some action in those has several outcomes */
    HL_ARRAY(int32_t) node_of; /* [states]; right only if that node names the state in turn */
    HL_ARRAY(hl_open) heap;
} hl_search;

/* The paper ranks by likelihood times reward, which prefers the unlikely where rewards are
 * negative. This adds the two on a scale where both are costs. */
static inline double hl_outcome_cost(const hl_outcome *outcome) {
    const double loss = outcome->reward < 0 ? -outcome->reward : 0;
    return outcome->probability < 1 ? loss - log(outcome->probability) : loss;
}

/* Releases the memory. */
void hl_search_free(hl_search *search);

/* Expands up to `expansions` states, the likeliest and least costly to reach first. */
hl_status hl_search_from(hl_search *search, hl_mdp *mdp, int32_t root, int32_t expansions,
                         double gamma);

#endif
