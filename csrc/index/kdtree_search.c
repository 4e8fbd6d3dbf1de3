/* Searching a kd-tree.
 *
 * A box's distance and a point's are summed over the axes in the same order. Rounding is monotonic,
 * so the first never exceeds the second, and answers equal brute force to the last bit. Vector
 * lanes hold different points, so the instruction set changes nothing either. */
#include <math.h>

#include "kdtree_layout.h"
#include "kdtree_order.h"

enum {
    LARGEST_FEW = 1024, /* beyond this k, a heap is faster than a sorted list */
    ABREAST = 16,       /* nodes that a search within a radius opens at once */
};

/* A depth-first walk over the leaves, near side first. */
typedef struct {
    int32_t node[MAX_DEPTH];
    double distance2[MAX_DEPTH]; /* to the plane that the node lies behind */
    int pending;
} kd_walk;

HL_KERNEL int lowest_bit(uint64_t bits) {
#if defined(__GNUC__)
    return __builtin_ctzll(bits);
#else
    int bit = 0;
    while (!(bits >> bit & 1)) bit++;
    return bit;
#endif
}

HL_KERNEL double box_distance2(const hl_kdtree *tree, int32_t at, const double *query) {
    const double *low = kd_box(tree, at), *high = low + tree->dim;
    double sum = 0;
    for (size_t axis = 0; axis < tree->dim; axis++) {
        const double x = query[axis], from = low[axis], to = high[axis];
        const double above = x > from ? x : from, below = x < to ? x : to;
        const double gap = (above - x) + (x - below); /* at least one term is 0 */
        sum += gap * gap;
    }
    return sum;
}

/* Whether a node could hold a point closer than `limit`. */
HL_KERNEL bool may_beat(const hl_kdtree *tree, int32_t at, const double *query,
                        hl_neighbour limit) {
    return closer((hl_neighbour){box_distance2(tree, at, query), tree->nodes.at[at].first}, limit);
}

HL_KERNEL void start(kd_walk *walk) {
    walk->node[0] = 0;
    walk->distance2[0] = 0;
    walk->pending = 1;
}

/* The next leaf that could hold a point closer than `limit`, or NULL. */
HL_KERNEL const kd_node *next_leaf(const hl_kdtree *tree, const double *query, hl_neighbour limit,
                                   kd_walk *walk) {
    while (walk->pending) {
        const int top = --walk->pending;
        if (walk->distance2[top] > limit.distance2) continue;
        if (!may_beat(tree, walk->node[top], query, limit)) continue;
        const kd_node *node = &tree->nodes.at[walk->node[top]];
        if (node->axis == LEAF) return node;
        while (node->axis != LEAF) {
            const double gap = query[node->axis] - node->split;
            const int side = gap > 0;
            walk->node[walk->pending] = node->child[!side];
            walk->distance2[walk->pending] = gap * gap;
            walk->pending += !(gap * gap > limit.distance2);
            node = &tree->nodes.at[node->child[side]];
        }
        if (may_beat(tree, (int32_t)(node - tree->nodes.at), query, limit)) return node;
    }
    return NULL;
}

/* Writes the points of a leaf that are within `radius2`, and returns how many. */
HL_KERNEL size_t scan(const hl_kdtree *tree, const kd_node *leaf, const double *query,
                      double radius2, hl_neighbour *restrict out) {
    const double *row = kd_coordinates(tree, leaf->bucket);
    double distance2[BUCKET];
    for (int slot = 0; slot < BUCKET; slot++)
        distance2[slot] = (row[slot] - query[0]) * (row[slot] - query[0]);
    for (size_t axis = 1; axis < tree->dim; axis++) {
        row += BUCKET;
        for (int slot = 0; slot < BUCKET; slot++)
            distance2[slot] += (row[slot] - query[axis]) * (row[slot] - query[axis]);
    }
    uint64_t hits = 0;
    for (uint64_t slot = 0; slot < BUCKET; slot++)
        hits |= (uint64_t)(distance2[slot] <= radius2) << slot;

    const int32_t *indices = kd_indices(tree, leaf->bucket);
    size_t count = 0;
    for (; hits; hits &= hits - 1) {
        const int slot = lowest_bit(hits);
        out[count++] = (hl_neighbour){distance2[slot], indices[slot]};
    }
    return count;
}

/* For a small k, each leaf's hits are sorted and merged into the best so far. */
HL_KERNEL size_t nearest_few(const hl_kdtree *tree, const double *query, size_t k, double radius2,
                             hl_neighbour *restrict out) {
    hl_neighbour hits[BUCKET], sorted[BUCKET], limit = {radius2, INT32_MAX};
    size_t count = 0;
    kd_walk walk;
    start(&walk);
    for (const kd_node *leaf; (leaf = next_leaf(tree, query, limit, &walk));) {
        const size_t found = scan(tree, leaf, query, limit.distance2, hits);
        if (!found) continue;
        sort_by_distance(hits, found, sorted);
        count = merge(out, count, k, sorted, found);
        if (count == k) limit = out[k - 1];
    }
    return count;
}

/* For a large k, the best so far form a heap. */
HL_KERNEL size_t nearest_many(const hl_kdtree *tree, const double *query, size_t k, double radius2,
                              hl_neighbour *restrict out) {
    hl_neighbour hits[BUCKET], limit = {radius2, INT32_MAX};
    size_t count = 0;
    kd_walk walk;
    start(&walk);
    for (const kd_node *leaf; (leaf = next_leaf(tree, query, limit, &walk));) {
        for (size_t i = scan(tree, leaf, query, limit.distance2, hits); i-- > 0;) {
            if (count < k) {
                out[count++] = hits[i];
                if (count == k) make_heap(out, k);
            } else if (closer(hits[i], out[0])) {
                sift_down(out, k, 0, hits[i]);
            }
        }
        if (count == k) limit = out[0];
    }
    if (count < k) make_heap(out, count);
    sort_heap(out, count);
    return count;
}

HL_KERNEL int32_t nearest(const hl_kdtree *tree, const double *query, int32_t k, double radius2,
                          hl_neighbour *out) {
    return (int32_t)(k <= LARGEST_FEW ? nearest_few(tree, query, (size_t)k, radius2, out)
                                      : nearest_many(tree, query, (size_t)k, radius2, out));
}

/* The limit is fixed, so order does not matter. Nodes are opened several at a time and without
 * branches, which lets the processor overlap them. */
HL_KERNEL hl_status within(const hl_kdtree *tree, const double *query, double radius2,
                           hl_neighbours *out) {
    int32_t pending[2 * ABREAST * MAX_DEPTH]; /* those of one depth all come from one round */
    int32_t opened[ABREAST], leaves[ABREAST];
    memset(pending, 0, sizeof opened);
    for (size_t n_pending = 1; n_pending;) {
        const size_t count = n_pending < ABREAST ? n_pending : ABREAST;
        size_t n_leaves = 0;
        n_pending -= count;
        memcpy(opened, pending + n_pending, sizeof opened);
        for (size_t i = 0; i < count; i++) {
            const kd_node *node = &tree->nodes.at[opened[i]];
            const bool near = box_distance2(tree, opened[i], query) <= radius2;
            const bool leaf = node->axis == LEAF;
            const double gap = query[leaf ? 0 : node->axis] - node->split;
            const int side = gap > 0;
            leaves[n_leaves] = opened[i];
            n_leaves += near & leaf;
            pending[n_pending] = node->child[side];
            pending[n_pending + 1] = node->child[!side];
            n_pending += (size_t)(near & !leaf) * (2 - (gap * gap > radius2));
        }
        HL_TRY(hl_reserve(out, out->size + n_leaves * BUCKET));
        for (size_t i = 0; i < n_leaves; i++)
            out->size +=
                scan(tree, &tree->nodes.at[leaves[i]], query, radius2, out->at + out->size);
    }
    return HL_OK;
}

/* Compiles both searches for one instruction set. */
#define SEARCHES(isa, TARGET)                                                                      \
    TARGET static int32_t nearest_##isa(const hl_kdtree *tree, const double *query, int32_t k,     \
                                        double radius2, hl_neighbour *out) {                       \
        return nearest(tree, query, k, radius2, out);                                              \
    }                                                                                              \
    TARGET static hl_status within_##isa(const hl_kdtree *tree, const double *query,               \
                                         double radius2, hl_neighbours *out) {                     \
        return within(tree, query, radius2, out);                                                  \
    }

SEARCHES(baseline, )
SEARCHES(avx2, HL_TARGET_AVX2)
SEARCHES(avx512, HL_TARGET_AVX512)

double hl_kdtree_square(double radius) {
    if (radius < 0) return -1;
    double square = radius * radius;
    if (sqrt(square) > radius) square = nextafter(square, 0);
    for (double next; (next = nextafter(square, INFINITY)) > square && sqrt(next) <= radius;)
        square = next;
    return square;
}

int32_t hl_kdtree_nearest(const hl_kdtree *tree, const double *query, int32_t k, double radius2,
                          hl_neighbour *out) {
    if (k < 1) return 0;
    return (tree->isa == HL_AVX512 ? nearest_avx512
            : tree->isa == HL_AVX2 ? nearest_avx2
                                   : nearest_baseline)(tree, query, k, radius2, out);
}

hl_status hl_kdtree_within(const hl_kdtree *tree, const double *query, double radius2,
                           hl_neighbours *out) {
    return (tree->isa == HL_AVX512 ? within_avx512
            : tree->isa == HL_AVX2 ? within_avx2
                                   : within_baseline)(tree, query, radius2, out);
}

static int compare_indices(const void *a, const void *b) {
    return ((const hl_neighbour *)a)->index - ((const hl_neighbour *)b)->index;
}

void hl_sort_by_index(hl_neighbour *found, size_t count) {
    if (count > SHORT_LIST) {
        qsort(found, count, sizeof *found, compare_indices);
        return;
    }
    hl_neighbour items[SHORT_LIST];
    int32_t keys[SHORT_LIST + BUCKET];
    memset(keys + count, 0, BUCKET * sizeof *keys);
    for (size_t i = 0; i < count; i++) items[i] = found[i], keys[i] = found[i].index;
    sort_by_key(items, keys, count, found);
}
