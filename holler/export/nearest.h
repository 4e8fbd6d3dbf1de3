/* A kd-tree that is fixed in advance, with the interface of the one that planning uses. */
#ifndef HL_NEAREST_H
#define HL_NEAREST_H

#include <stdint.h>

typedef float hl_stored; /* a number of a point or an instance */

typedef struct {
    double distance2; /* the square of the distance */
    int32_t index;
} hl_neighbour;

/* The middle entry of any stretch of `order` splits that stretch, along its entry in `axes`. */
typedef const struct {
    int32_t size, dim;
    const hl_stored *points;
    const int32_t *order;
    const uint8_t *axes;
} hl_kdtree;

typedef struct {
    const double *query;
    int32_t wanted, found;
    double reach2;
    hl_neighbour *out;
} search;

/* Keeps the nearest in order. A tie goes to the lower index. */
static inline void offer(search *s, hl_neighbour point) {
    int32_t at = s->found;
    for (; at > 0; at--) {
        const hl_neighbour other = s->out[at - 1];
        if (other.distance2 < point.distance2 ||
            (other.distance2 == point.distance2 && other.index < point.index))
            break;
        if (at < s->wanted) s->out[at] = other;
    }
    if (at < s->wanted) s->out[at] = point;
    if (s->found < s->wanted) s->found++;
    if (s->found == s->wanted) s->reach2 = s->out[s->found - 1].distance2;
}

/* Its depth is at most log2 of the size. */
static void visit(hl_kdtree *tree, search *s, int32_t first, int32_t end) {
    if (first == end) return;
    const int32_t middle = (first + end) / 2, axis = tree->axes[middle];
    hl_neighbour own = {0, tree->order[middle]};
    const hl_stored *point = tree->points + own.index * tree->dim;
    for (int32_t i = 0; i < tree->dim; i++)
        own.distance2 += (s->query[i] - point[i]) * (s->query[i] - point[i]);
    if (own.distance2 <= s->reach2) offer(s, own);
    const double gap = s->query[axis] - point[axis];
    visit(tree, s, gap < 0 ? first : middle + 1, gap < 0 ? middle : end);
    if (gap * gap <= s->reach2)
        visit(tree, s, gap < 0 ? middle + 1 : first, gap < 0 ? end : middle);
}

static inline int32_t hl_kdtree_nearest(hl_kdtree *tree, const double *query, int32_t k,
                                        double radius2, hl_neighbour *out) {
    search s = {query, k, 0, radius2, out};
    visit(tree, &s, 0, tree->size);
    return s.found;
}

static inline const hl_stored *hl_kdtree_points(hl_kdtree *tree) { return tree->points; }

#endif
