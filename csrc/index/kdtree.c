/* Growing a kd-tree. A subtree is built by splitting its widest axis near the middle. A point
 * that overfills a leaf has that leaf rebuilt or, if the leaf lies too deep, the smallest subtree
 * that is too tall for its size: the scapegoat rule of Galperin and Rivest. */
#include <math.h>
#include <stdbool.h>

#include "kdtree_layout.h"

enum {
    FEWEST = (BUCKET + 1) * 2 / 5, /* points in a leaf, since each side of a split has two fifths */
    SAMPLE = 16,                   /* points looked at to choose an axis */
    POLLED = 1 << 18,              /* a subtree of more coordinates is polled before it is built */
    REFRESHED = 1 << 20,           /* a tree of fewer points is rebuilt whenever it has doubled */
};

static const double *point_at(const hl_kdtree *tree, int32_t index) {
    return tree->points.at + (size_t)index * tree->dim;
}

static int32_t take(kd_pool *pool) {
    return pool->released.size ? pool->released.at[--pool->released.size] : pool->issued++;
}

/* Makes room for the largest tree that `size` points can form, so that building cannot fail. */
static hl_status reserve(hl_kdtree *tree, size_t size) {
    if (size <= tree->room) return HL_OK;
    size += BUCKET;
    if (size > SIZE_MAX / 8 / tree->dim) return HL_TOO_LARGE;
    const size_t leaves = size / FEWEST, nodes = 2 * leaves;
    HL_TRY(hl_reserve(&tree->points, size * tree->dim));
    HL_TRY(hl_reserve(&tree->items, size));
    HL_TRY(hl_reserve(&tree->nodes, nodes));
    HL_TRY(hl_reserve(&tree->boxes, nodes * 2 * tree->dim));
    HL_TRY(hl_reserve(&tree->node_pool.released, nodes));
    HL_TRY(hl_reserve(&tree->coordinates, leaves * BUCKET * tree->dim));
    HL_TRY(hl_reserve(&tree->indices, leaves * BUCKET));
    HL_TRY(hl_reserve(&tree->bucket_pool.released, leaves));
    tree->room = size;
    return HL_OK;
}

static void clear_box(double *box, size_t dim) {
    for (size_t axis = 0; axis < dim; axis++) box[axis] = INFINITY, box[dim + axis] = -INFINITY;
}

static void widen_box(double *restrict box, size_t dim, const double *low, const double *high) {
    for (size_t axis = 0; axis < dim; axis++) {
        box[axis] = low[axis] < box[axis] ? low[axis] : box[axis];
        box[dim + axis] = high[axis] > box[dim + axis] ? high[axis] : box[dim + axis];
    }
}

/* Counts a point among those below a node, and copies it into the bucket if that is a leaf. */
static inline void admit(hl_kdtree *tree, int32_t at, int32_t index) {
    kd_node *node = &tree->nodes.at[at];
    const double *point = point_at(tree, index);
    if (node->axis == LEAF) {
        double *slot = kd_coordinates(tree, node->bucket) + node->count;
        for (size_t axis = 0; axis < tree->dim; axis++) slot[axis * BUCKET] = point[axis];
        kd_indices(tree, node->bucket)[node->count] = index;
    }
    widen_box(kd_box(tree, at), tree->dim, point, point);
    node->first = index < node->first ? index : node->first;
    node->count++;
}

static void build_leaf(hl_kdtree *tree, int32_t at, const kd_item *items, size_t count) {
    const int32_t bucket = take(&tree->bucket_pool);
    tree->nodes.at[at] = (kd_node){.axis = LEAF, .bucket = bucket, .first = INT32_MAX};
    double *coordinates = kd_coordinates(tree, bucket);
    for (size_t i = 0; i < BUCKET * tree->dim; i++) coordinates[i] = NAN;
    clear_box(kd_box(tree, at), tree->dim);
    for (size_t i = 0; i < count; i++) admit(tree, at, items[i].index);
}

/* The axis on which every `stride`th item spreads most, or all of them if those coincide. */
static int32_t widest_axis(const hl_kdtree *tree, const kd_item *items, size_t count, size_t stride,
                           double *box) {
    const size_t dim = tree->dim;
    clear_box(box, dim);
    for (size_t i = 0; i < count; i += stride) {
        const double *point = point_at(tree, items[i].index);
        widen_box(box, dim, point, point);
    }
    size_t widest = 0;
    for (size_t axis = 1; axis < dim; axis++)
        if (box[dim + axis] - box[axis] > box[dim + widest] - box[widest]) widest = axis;
    if (stride > 1 && box[dim + widest] == box[widest])
        return widest_axis(tree, items, count, 1, box);
    return (int32_t)widest;
}

static inline bool precedes(kd_item a, kd_item b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.index < b.index));
}

/* Moves the items that precede `pivot` to the front, and returns how many they are. The loop has
 * no branch, which would be mispredicted half the time, and moves whole items, padding included,
 * since a processor is slow to load at once what it has just stored in pieces. */
static inline size_t partition(kd_item *items, size_t count, kd_item pivot) {
    size_t front = 0;
    for (size_t i = 0; i < count; i++) {
        const bool moves = precedes(items[i], pivot);
        unsigned char item[sizeof *items];
        memcpy(item, &items[i], sizeof item);
        memmove(&items[i], &items[front], sizeof item);
        memcpy(&items[front], item, sizeof item);
        front += moves;
    }
    return front;
}

/* Divides items at some *split on an axis, two fifths or more on each side, and returns the cut.
 * The mean nearly always serves. Otherwise quickselect goes on from there. */
static size_t divide(const hl_kdtree *tree, kd_item *items, size_t count, int32_t axis,
                     double *split) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += items[i].key = point_at(tree, items[i].index)[axis];
    kd_item pivot = {sum / (double)count, INT32_MIN};
    const size_t fewest = count * 2 / 5;
    size_t begin = 0, end = count, cut = partition(items, count, pivot);
    for (uint64_t random = count; cut < fewest || cut > count - fewest;) {
        *(cut < fewest ? &begin : &end) = cut;
        random = random * 6364136223846793005u + 1442695040888963407u;
        pivot = items[begin + (size_t)((random >> 32) * (end - begin) >> 32)];
        cut = begin + partition(items + begin, end - begin, pivot);
    }
    *split = pivot.key;
    return cut;
}

/* Makes node `at` the root of a balanced subtree of `items`. */
static void build(hl_kdtree *tree, int32_t at, kd_item *items, size_t count) {
    if (count <= BUCKET) {
        build_leaf(tree, at, items, count);
        return;
    }
    if (tree->poll && count * tree->dim > POLLED && (tree->stopped = tree->poll()) != HL_OK) return;
    double *box = kd_box(tree, at);
    const int32_t axis = widest_axis(tree, items, count, count / SAMPLE + 1, box);
    kd_node *node = &tree->nodes.at[at];
    *node = (kd_node){.axis = axis, .count = (int32_t)count, .first = INT32_MAX};
    const size_t cut = divide(tree, items, count, axis, &node->split);
    for (int side = 0; side < 2; side++) node->child[side] = take(&tree->node_pool);
    for (int side = 0; side < 2; side++) {
        const int32_t child = node->child[side];
        build(tree, child, side ? items + cut : items, side ? count - cut : cut);
        if (tree->stopped) return;
        widen_box(box, tree->dim, kd_box(tree, child), kd_box(tree, child) + tree->dim);
        if (tree->nodes.at[child].first < node->first) node->first = tree->nodes.at[child].first;
    }
    if (box[axis] == box[tree->dim + (size_t)axis]) node->split = NAN;
}

/* Lists a subtree's points in the working space, and releases everything below its root. */
static void dismantle(hl_kdtree *tree, int32_t at) {
    const kd_node *node = &tree->nodes.at[at];
    if (node->axis == LEAF) {
        for (int32_t slot = 0; slot < node->count; slot++)
            hl_push(&tree->items, (kd_item){.index = kd_indices(tree, node->bucket)[slot]});
        hl_push(&tree->bucket_pool.released, node->bucket);
        return;
    }
    for (int side = 1; side >= 0; side--) {
        dismantle(tree, node->child[side]);
        hl_push(&tree->node_pool.released, node->child[side]);
    }
}

/* Rebuilds a subtree with the next `count` stored points in it. */
static void rebuild(hl_kdtree *tree, int32_t at, size_t count) {
    tree->items.size = 0;
    dismantle(tree, at);
    for (size_t i = 0; i < count; i++) hl_push(&tree->items, (kd_item){.index = tree->size++});
    build(tree, at, tree->items.at, tree->items.size);
}

/* Whether a subtree is twice as tall as a perfect one with half-full leaves. */
static bool too_tall(int height, int32_t count) {
    const uint64_t leaves = (uint64_t)count / (BUCKET / 2);
    return (uint64_t)1 << height > leaves * leaves;
}

/* Copies rows into the store of points, from row `first` on, without yet filing them. */
static hl_status store(hl_kdtree *tree, size_t first, const double *points, size_t count) {
    double *stored = tree->points.at + first * tree->dim;
    bool finite = true;
    for (size_t i = 0; i < count * tree->dim; i++) {
        stored[i] = points[i];
        finite &= isfinite(stored[i]) != 0;
    }
    return finite ? HL_OK : HL_NOT_FINITE;
}

/* Files the next stored point. */
static void insert(hl_kdtree *tree) {
    const kd_node *nodes = tree->nodes.at;
    const int32_t index = tree->size;
    const double *point = point_at(tree, index);
    int32_t path[MAX_DEPTH];
    int depth = 0;
    path[0] = 0;
    for (const kd_node *node = nodes; node->axis != LEAF; node = &nodes[path[depth]])
        path[++depth] = node->child[!(point[node->axis] < node->split)];

    int top = depth;
    if (nodes[path[depth]].count < BUCKET) {
        admit(tree, path[depth], tree->size++);
    } else {
        if (too_tall(depth + 1, tree->size))
            while (!too_tall(depth + 1 - top, nodes[path[top]].count)) top--;
        rebuild(tree, path[top], 1);
    }
    while (top > 0) admit(tree, path[--top], index);
}

hl_kdtree *hl_kdtree_new(int32_t dim) {
    hl_kdtree *tree = dim > 0 ? calloc(1, sizeof *tree) : NULL;
    if (!tree) return NULL;
    tree->dim = (size_t)dim;
    tree->isa = hl_isa_chosen();
    if (reserve(tree, 1) != HL_OK) {
        hl_kdtree_free(tree);
        return NULL;
    }
    build_leaf(tree, take(&tree->node_pool), NULL, 0);
    return tree;
}

void hl_kdtree_free(hl_kdtree *tree) {
    if (!tree) return;
    free(tree->points.at);
    free(tree->items.at);
    free(tree->nodes.at);
    free(tree->boxes.at);
    free(tree->node_pool.released.at);
    free(tree->coordinates.at);
    free(tree->indices.at);
    free(tree->bucket_pool.released.at);
    free(tree);
}

int32_t hl_kdtree_size(const hl_kdtree *tree) { return tree->size; }

const double *hl_kdtree_points(const hl_kdtree *tree) { return tree->points.at; }

hl_status hl_kdtree_reserve(hl_kdtree *tree, size_t count) {
    if (count > (size_t)(INT32_MAX - tree->size)) return HL_TOO_LARGE;
    return reserve(tree, (size_t)tree->size + count);
}

hl_status hl_kdtree_add(hl_kdtree *tree, const double *points, size_t count) {
    if (count == 0) return HL_OK;
    HL_TRY(hl_kdtree_reserve(tree, count));
    HL_TRY(store(tree, (size_t)tree->size, points, count));
    /* Splits chosen for a trajectory's start suit the rest badly, so they are chosen afresh at each
     * power of two, for as long as that is a short pause. */
    const size_t size = (size_t)tree->size;
    const bool doubles = (size ^ (size + count)) > size && size < REFRESHED;
    if (doubles || count > size / 2)
        rebuild(tree, 0, count);
    else
        while (count--) insert(tree);
    return HL_OK;
}

static hl_status fill(hl_kdtree *fresh, const hl_kdtree *old, const double *points, size_t count) {
    const size_t size = (size_t)old->size;
    HL_TRY(hl_kdtree_reserve(fresh, size + count));
    HL_TRY(store(fresh, 0, old->points.at, size));
    HL_TRY(store(fresh, size, points, count));
    rebuild(fresh, 0, size + count);
    return fresh->stopped;
}

hl_status hl_kdtree_rebuild(hl_kdtree **tree, const double *points, size_t count,
                            hl_kdtree_poll *poll) {
    hl_kdtree *fresh = hl_kdtree_new((int32_t)(*tree)->dim);
    if (!fresh) return HL_NO_MEMORY;
    fresh->poll = poll;
    const hl_status status = fill(fresh, *tree, points, count);
    fresh->poll = NULL;
    hl_kdtree_free(status == HL_OK ? *tree : fresh);
    if (status == HL_OK) *tree = fresh;
    return status;
}

static int32_t height(const kd_node *nodes, int32_t at) {
    if (nodes[at].axis == LEAF) return 0;
    const int32_t left = height(nodes, nodes[at].child[0]);
    const int32_t right = height(nodes, nodes[at].child[1]);
    return 1 + (left > right ? left : right);
}

int32_t hl_kdtree_depth(const hl_kdtree *tree) { return height(tree->nodes.at, 0); }
