#include "instances.h"

#include <math.h>

#include "bits.h"

#define MIN_WEIGHT 0.01

hl_kernel hl_kernel_make(double breadth, double min_fraction) {
    /* Among weights that sum to 1 or more, min_fraction lets none be lighter than this. */
    const double lightest = fmax(MIN_WEIGHT, min_fraction / (1 + min_fraction));
    return (hl_kernel){
        .breadth2 = breadth * breadth,
        .radius2 = -log(lightest) * breadth * breadth,
        .min_fraction = min_fraction,
        .max_count = min_fraction * (HL_MAX_NEIGHBOURS - 1) > 1 ? (int32_t)(1 / min_fraction) + 1
                                                                : HL_MAX_NEIGHBOURS,
    };
}

hl_status hl_instances_reserve(hl_instances *instances, int32_t dim) {
    HL_TRY(hl_kdtree_reserve(instances->starts, 1));
    HL_TRY(hl_reserve(&instances->moves, instances->moves.size + dim));
    return hl_reserve(&instances->payoffs, instances->payoffs.size + 1);
}

void hl_instances_add(hl_instances *instances, int32_t dim, const double *start, const double *end,
                      hl_payoff payoff) {
    hl_kdtree_add(instances->starts, start, 1);
    for (int32_t axis = 0; axis < dim; axis++) hl_push(&instances->moves, end[axis] - start[axis]);
    hl_push(&instances->payoffs, payoff);
}

/* The neighbourhood that the instances within `radius2` would make if there were no others. */
static void gather(const hl_instances *instances, const hl_kernel *kernel, const double *point,
                   double radius2, hl_neighbourhood *near) {
    const int32_t found = hl_kdtree_nearest(instances->starts, point, kernel->max_count,
                                            hl_min(radius2, kernel->radius2), near->members);
    near->total = 0;
    double distance2 = 0, weight = 1; /* a settled policy repeats its states exactly */
    for (near->count = 0; near->count < found; near->count++) {
        if (near->members[near->count].distance2 != distance2) {
            distance2 = near->members[near->count].distance2;
            weight = exp(-distance2 / kernel->breadth2);
        }
        if (weight < kernel->min_fraction * near->total) break;
        near->weights[near->count] = weight;
        near->total += weight;
    }
    /* The margins keep rounding, to float too, from hiding an instance that counts. */
    const double last = near->count ? near->weights[near->count - 1] : 0;
    near->lightest = 0.999999 * hl_min(last, kernel->min_fraction * near->total);
    near->reach2 = near->lightest > 0 ? -log(0.9999 * near->lightest) * kernel->breadth2 : INFINITY;
}

void hl_instances_near(const hl_instances *instances, const hl_kernel *kernel, const double *point,
                       double guess2, hl_neighbourhood *near) {
    gather(instances, kernel, point, guess2, near);
    if (guess2 < hl_min(near->reach2, kernel->radius2))
        gather(instances, kernel, point, near->reach2, near);
}

bool hl_instances_average(const hl_instances *instances, int32_t dim, const hl_neighbourhood *near,
                          hl_average *average) {
    double reward = 0;
    for (int32_t i = 0; i < near->count; i++) {
        const hl_payoff payoff = instances->payoffs.at[near->members[i].index];
        if (payoff.terminal) return false;
        reward += near->weights[i] * payoff.reward;
    }
    average->reward = reward / near->total;
    for (int32_t axis = 0; axis < dim; axis++) {
        double least = INFINITY, most = -INFINITY, sum = 0;
        for (int32_t i = 0; i < near->count; i++) {
            const double move = instances->moves.at[(size_t)near->members[i].index * dim + axis];
            least = move < least ? move : least;
            most = move > most ? move : most;
            sum += near->weights[i] * move;
        }
        const double mean = average->move[axis] = sum / near->total;
        average->reach[axis] = fmax(mean - least, most - mean);
    }
    return true;
}

void hl_instances_free(hl_instances *instances) {
    hl_kdtree_free(instances->starts);
    free(instances->moves.at);
    free(instances->payoffs.at);
}
