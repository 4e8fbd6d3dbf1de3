/* Searching a kd-tree.
 *
 * A box's distance and a point's are summed over the axes in the same order. Rounding is monotonic,
 * so the first never exceeds the second, and answers equal brute force to the last bit. Vector
 * lanes hold different points, so the instruction set changes nothing either. */
#include <math.h>
#include <stdbool.h>

#include "kdtree_layout.h"

enum { MOST_SORTED = 128 }; /* up to this k, a sorted list is faster than a heap */

/* A depth-first walk over the leaves, near side first. */
typedef struct {
    int32_t node[MAX_DEPTH];
    double distance2[MAX_DEPTH]; /* to the plane that the node lies behind */
    int pending;
} kd_walk;

HL_KERNEL bool closer(hl_neighbour a, hl_neighbour b) {
    return a.distance2 < b.distance2 || (a.distance2 == b.distance2 && a.index < b.index);
}

HL_KERNEL int lowest_bit(uint32_t bits) {
#if defined(__GNUC__)
    return __builtin_ctz(bits);
#else
    int bit = 0;
    while (!(bits >> bit & 1)) bit++;
    return bit;
#endif
}

/* Whether a node could hold a point closer than `limit`. */
HL_KERNEL bool may_beat(const hl_kdtree *tree, int32_t at, const double *query,
                        hl_neighbour limit) {
    const double *low = kd_box(tree, at), *high = low + tree->dim;
    double sum = 0;
    for (size_t axis = 0; axis < tree->dim; axis++) {
        double nearest = query[axis] > low[axis] ? query[axis] : low[axis];
        nearest = nearest < high[axis] ? nearest : high[axis];
        sum += (nearest - query[axis]) * (nearest - query[axis]);
    }
    return closer((hl_neighbour){sum, tree->nodes.at[at].first}, limit);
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
        while (node->axis != LEAF) {
            const double gap = query[node->axis] - node->split;
            const int side = gap > 0;
            walk->node[walk->pending] = node->child[!side];
            walk->distance2[walk->pending] = gap * gap;
            walk->pending += gap * gap <= limit.distance2;
            node = &tree->nodes.at[node->child[side]];
        }
        return node;
    }
    return NULL;
}

/* Measures the distance to each slot of a leaf, and returns a bit for each within `radius2`. */
HL_KERNEL uint32_t measure(const hl_kdtree *tree, const kd_node *leaf, const double *query,
                           double radius2, double *restrict distance2) {
    const double *row = kd_coordinates(tree, leaf->bucket);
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
    return (uint32_t)hits;
}

/* Puts `item` in place of the top of a heap whose farthest is first. */
static void sift_down(hl_neighbour *heap, size_t size, size_t at, hl_neighbour item) {
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && closer(heap[child], heap[child + 1]);
        if (!closer(item, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

static void make_heap(hl_neighbour *heap, size_t size) {
    for (size_t at = size / 2; at-- > 0;) sift_down(heap, size, at, heap[at]);
}

static void sort_heap(hl_neighbour *heap, size_t size) {
    while (size-- > 1) {
        const hl_neighbour last = heap[size];
        heap[size] = heap[0];
        sift_down(heap, size, 0, last);
    }
}

HL_KERNEL int32_t nearest(const hl_kdtree *tree, const double *query, int32_t k, double radius2,
                          hl_neighbour *restrict out) {
    hl_neighbour limit = {radius2, INT32_MAX};
    int32_t found = 0;
    kd_walk walk;
    start(&walk);
    for (const kd_node *leaf; (leaf = next_leaf(tree, query, limit, &walk));) {
        double distance2[BUCKET];
        const int32_t *indices = kd_indices(tree, leaf->bucket);
        uint32_t hits = measure(tree, leaf, query, limit.distance2, distance2);
        for (; hits; hits &= hits - 1) {
            const int slot = lowest_bit(hits);
            const hl_neighbour item = {distance2[slot], indices[slot]};
            if (!closer(item, limit)) continue;
            if (k <= MOST_SORTED) {
                int32_t at = found < k ? found++ : k - 1;
                for (; at > 0 && closer(item, out[at - 1]); at--) out[at] = out[at - 1];
                out[at] = item;
                if (found == k) limit = out[k - 1];
            } else {
                if (found == k) {
                    sift_down(out, (size_t)k, 0, item);
                } else {
                    out[found++] = item;
                    if (found == k) make_heap(out, (size_t)k);
                }
                if (found == k) limit = out[0];
            }
        }
    }
    if (k > MOST_SORTED) {
        if (found < k) make_heap(out, (size_t)found);
        sort_heap(out, (size_t)found);
    }
    return found;
}

HL_KERNEL hl_status within(const hl_kdtree *tree, const double *query, double radius2,
                           hl_neighbours *out) {
    const hl_neighbour limit = {radius2, INT32_MAX};
    kd_walk walk;
    start(&walk);
    for (const kd_node *leaf; (leaf = next_leaf(tree, query, limit, &walk));) {
        double distance2[BUCKET];
        const int32_t *indices = kd_indices(tree, leaf->bucket);
        HL_TRY(hl_reserve(out, out->size + BUCKET));
        for (uint32_t hits = measure(tree, leaf, query, radius2, distance2); hits;
             hits &= hits - 1) {
            const int slot = lowest_bit(hits);
            hl_push(out, ((hl_neighbour){distance2[slot], indices[slot]}));
        }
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
    enum { FEW = 256, LANES = 8 };
    if (count > FEW) {
        qsort(found, count, sizeof *found, compare_indices);
        return;
    }
    /* An item's place is the number of lower ones. Counting them is quadratic, but has no branch.
     */
    hl_neighbour items[FEW];
    int32_t indices[FEW + LANES];
    for (size_t i = 0; i < count; i++) items[i] = found[i], indices[i] = found[i].index;
    for (size_t i = count; i < count + LANES; i++) indices[i] = 0;
    for (size_t begin = 0; begin < count; begin += LANES) {
        int32_t place[LANES] = {0};
        for (size_t other = 0; other < count; other++)
            for (size_t i = 0; i < LANES; i++) place[i] += indices[other] < indices[begin + i];
        for (size_t i = 0; i < LANES && begin + i < count; i++) found[place[i]] = items[begin + i];
    }
}
