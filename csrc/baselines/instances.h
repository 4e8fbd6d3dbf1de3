/* The transitions seen under one action, and the kernel that averages them. */
#ifndef HL_INSTANCES_H
#define HL_INSTANCES_H

#include <stdbool.h>

#include "index/kdtree.h"
#include "index/projection.h"

enum { HL_MAX_NEIGHBOURS = 1001 };

typedef struct {
    double breadth2;     /* an instance weighs exp(-distance2 / breadth2) */
    double radius2;      /* beyond which it counts for nothing */
    double min_fraction; /* the least that an instance must add to the weight of nearer ones */
    int32_t max_count;   /* the most neighbours that this leaves */
} hl_kernel;

typedef struct {
    double reward;
    bool terminal;
} hl_payoff;

typedef struct {
    hl_kdtree *starts;
    HL_ARRAY(double) moves; /* [instance][dim], the displacements */
    HL_ARRAY(hl_payoff) payoffs;
    double reach2; /* of the neighbourhood last used to value the action */
} hl_instances;

/* The instances that model an action at a point, nearest first. */
typedef struct {
    int32_t count;
    double total; /* of the weights. The action is known once it passes 1. */
    /* No instance that is lighter, or farther, will ever be a member, whatever others are added. */
    double lightest, reach2;
    hl_neighbour members[HL_MAX_NEIGHBOURS];
    double weights[HL_MAX_NEIGHBOURS];
} hl_neighbourhood;

/* The weighted mean of a neighbourhood. */
typedef struct {
    double reward, move[HL_MAX_DIM];
    double reach[HL_MAX_DIM]; /* how far any member's move is from it, along each axis */
} hl_average;

hl_kernel hl_kernel_make(double breadth, double min_fraction);

/* Makes room for one more instance. */
hl_status hl_instances_reserve(hl_instances *instances, int32_t dim);

/* Stores an instance, for which there is room. */
void hl_instances_add(hl_instances *instances, int32_t dim, const double *start, const double *end,
                      hl_payoff payoff);

/* Finds a point's neighbourhood. `guess2`, a guess at its reach2, changes only the time taken. */
void hl_instances_near(const hl_instances *instances, const hl_kernel *kernel, const double *point,
                       double guess2, hl_neighbourhood *near);

/* Averages a neighbourhood that is not empty, or gives false if a member ended its episode. */
bool hl_instances_average(const hl_instances *instances, int32_t dim, const hl_neighbourhood *near,
                          hl_average *average);

void hl_instances_free(hl_instances *instances);

#endif
