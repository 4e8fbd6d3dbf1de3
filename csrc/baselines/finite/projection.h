/* CAPI's projection: a best-first search forward from one state, through a model. */
#ifndef HL_AGENTS_PROJECTION_H
#define HL_AGENTS_PROJECTION_H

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

/* Releases the memory. */
void hl_search_free(hl_search *search);

/* Expands up to `expansions` states, the likeliest and least costly to reach first. */
hl_status hl_search_from(hl_search *search, hl_mdp *mdp, int32_t root, int32_t expansions,
                         double gamma);

#endif
