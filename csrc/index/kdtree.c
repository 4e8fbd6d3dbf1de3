/* Growing a kd-tree. A subtree is built by splitting its widest axis near the middle. A point
 * that overfills a leaf has that leaf rebuilt or, if the leaf lies too deep, the smallest subtree
 * that is too tall for its size: the scapegoat rule of Galperin and Rivest. */
#include <math.h>
#include <stdbool.h>

#include "kdtree_layout.h"
#include "kdtree_order.h"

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

/* Makes room for `count` numbers, and keeps the first `used`. */
static hl_status reserve_aligned(kd_aligned *array, size_t count, size_t used) {
    enum { LINE = 64 / sizeof(double) };
    const size_t from = used ? (size_t)(array->at - array->memory.at) : 0;
    HL_TRY(hl_reserve(&array->memory, count + LINE));
    array->at = array->memory.at + (0 - (uintptr_t)array->memory.at / sizeof(double)) % LINE;
    if (used && array->at != array->memory.at + from)
        memmove(array->at, array->memory.at + from, used * sizeof(double));
    return HL_OK;
}

/* Makes room for the largest tree that `size` points can form, so that building cannot fail. */
static hl_status reserve(hl_kdtree *tree, size_t size) {
    if (size <= tree->room) return HL_OK;
    size += BUCKET;
    if (size > SIZE_MAX / 8 / tree->dim) return HL_TOO_LARGE;
    const size_t leaves = size / FEWEST, nodes = 2 * leaves, fans = leaves;
    const size_t per_fan = 2 * FAN * tree->dim, per_bucket = BUCKET * tree->dim;
    HL_TRY(hl_reserve(&tree->points, size * tree->dim));
    HL_TRY(hl_reserve(&tree->items, size));
    HL_TRY(hl_reserve(&tree->extent, 2 * tree->dim));
    HL_TRY(hl_reserve(&tree->nodes, nodes));
    HL_TRY(hl_reserve(&tree->node_pool.released, nodes));
    HL_TRY(hl_reserve(&tree->lanes, fans * FAN));
    HL_TRY(reserve_aligned(&tree->boxes, fans * per_fan, (size_t)tree->fan_pool.issued * per_fan));
    HL_TRY(hl_reserve(&tree->fan_pool.released, fans));
    HL_TRY(reserve_aligned(&tree->coordinates, leaves * per_bucket,
                           (size_t)tree->bucket_pool.issued * per_bucket));
    HL_TRY(hl_reserve(&tree->indices, leaves * BUCKET));
    HL_TRY(hl_reserve(&tree->bucket_pool.released, leaves));
    tree->room = size;
    return HL_OK;
}

/* A lane's low bound on the first axis. Its other bounds follow, FAN numbers apart. */
static double *box_of(const hl_kdtree *tree, int32_t lane) {
    return kd_boxes(tree, lane / FAN) + lane % FAN;
}

static void clear_lane(hl_kdtree *tree, int32_t lane) {
    double *box = box_of(tree, lane);
    for (size_t bound = 0; bound < 2 * tree->dim; bound++) box[bound * FAN] = NAN;
    tree->lanes.at[lane] = (kd_lane){.first = INT32_MAX};
}

static int32_t open_fan(hl_kdtree *tree) {
    const int32_t fan = take(&tree->fan_pool);
    for (int32_t lane = 0; lane < FAN; lane++) clear_lane(tree, fan * FAN + lane);
    return fan;
}

/* Makes a lane lead to a fan, and bound all of that fan's lanes. The first is never unused. */
static void enclose(hl_kdtree *tree, int32_t lane, int32_t fan) {
    const double *inner = kd_boxes(tree, fan);
    double *box = box_of(tree, lane);
    for (size_t axis = 0; axis < tree->dim; axis++, inner += 2 * FAN, box += 2 * FAN) {
        double low = inner[0], high = inner[FAN];
        for (int i = 1; i < FAN; i++)
            low = hl_min(inner[i], low), high = hl_max(inner[FAN + i], high);
        box[0] = low, box[FAN] = high;
    }
    kd_lane whole = {.link = fan, .first = INT32_MAX};
    for (const kd_lane *part = &tree->lanes.at[fan * FAN], *end = part + FAN; part < end; part++)
        whole.first = part->first < whole.first ? part->first : whole.first;
    tree->lanes.at[lane] = whole;
}

/* Counts a point among those below a node, and copies it into the bucket if that is a leaf. */
static inline void admit(hl_kdtree *tree, kd_node *node, int32_t index) {
    const double *point = point_at(tree, index);
    const int32_t count = node->count++;
    if (node->axis == LEAF) {
        double *slot = kd_coordinates(tree, kd_bucket(tree, node)) + count;
        for (size_t axis = 0; axis < tree->dim; axis++) slot[axis * BUCKET] = point[axis];
        kd_indices(tree, kd_bucket(tree, node))[count] = index;
    } else if (node->width > 1) {
        return;
    }
    double *box = box_of(tree, node->lane);
    for (size_t axis = 0; axis < tree->dim; axis++, box += 2 * FAN)
        box[0] = hl_min(box[0], point[axis]), box[FAN] = hl_max(box[FAN], point[axis]);
    kd_lane *lane = &tree->lanes.at[node->lane];
    lane->first = index < lane->first ? index : lane->first;
}

static void build_leaf(hl_kdtree *tree, kd_node *node, const kd_item *items, size_t count) {
    const int32_t bucket = take(&tree->bucket_pool);
    node->axis = LEAF;
    node->count = 0;
    tree->lanes.at[node->lane].link = ~bucket;
    double *coordinates = kd_coordinates(tree, bucket);
    for (size_t i = 0; i < BUCKET * tree->dim; i++) coordinates[i] = NAN;
    for (size_t i = 0; i < count; i++) admit(tree, node, items[i].index);
}

/* The axis on which every `stride`th item spreads most, or all of them if those coincide. */
static int32_t widest_axis(hl_kdtree *tree, const kd_item *items, size_t count, size_t stride) {
    const size_t dim = tree->dim;
    double *low = tree->extent.at, *high = low + dim;
    for (size_t axis = 0; axis < dim; axis++) low[axis] = INFINITY, high[axis] = -INFINITY;
    for (size_t i = 0; i < count; i += stride) {
        const double *point = point_at(tree, items[i].index);
        HL_INDEPENDENT for (size_t axis = 0; axis < dim; axis++) {
            low[axis] = hl_min(point[axis], low[axis]);
            high[axis] = hl_max(point[axis], high[axis]);
        }
    }
    size_t widest = 0;
    for (size_t axis = 1; axis < dim; axis++)
        if (high[axis] - low[axis] > high[widest] - low[widest]) widest = axis;
    if (stride > 1 && high[widest] == low[widest]) return widest_axis(tree, items, count, 1);
    return (int32_t)widest;
}

/* Divides items at some *split on an axis, two fifths or more on each side, and returns the cut.
 * The mean nearly always serves. Otherwise quickselect goes on from there. */
static size_t divide(const hl_kdtree *tree, kd_item *items, size_t count, int32_t axis,
                     double *split) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += items[i].distance2 = point_at(tree, items[i].index)[axis];
    kd_item pivot = {sum / (double)count, INT32_MIN};
    const size_t fewest = count * 2 / 5;
    size_t begin = 0, end = count, cut = partition(items, count, pivot);
    for (uint64_t random = count; cut < fewest || cut > count - fewest;) {
        *(cut < fewest ? &begin : &end) = cut;
        pivot = any_of(items + begin, end - begin, &random);
        cut = begin + partition(items + begin, end - begin, pivot);
    }
    *split = pivot.distance2;
    return cut;
}

/* Makes a node, whose lanes are set and unused, the root of a balanced subtree of `items`. */
static void build(hl_kdtree *tree, kd_node *node, kd_item *items, size_t count) {
    if (count <= BUCKET) {
        build_leaf(tree, node, items, count);
        return;
    }
    if (tree->poll && count * tree->dim > POLLED && (tree->stopped = tree->poll()) != HL_OK) return;
    node->axis = widest_axis(tree, items, count, count / SAMPLE + 1);
    node->count = (int32_t)count;
    const size_t cut = divide(tree, items, count, node->axis, &node->split);
    const bool opens = node->width == 1;
    const int32_t lane = opens ? open_fan(tree) * FAN : node->lane;
    const int32_t half = (opens ? FAN : node->width) / 2;
    for (int side = 0; side < 2; side++) node->child[side] = take(&tree->node_pool);
    for (int side = 0; side < 2; side++) {
        kd_node *child = &tree->nodes.at[node->child[side]];
        *child = (kd_node){.lane = lane + side * half, .width = half};
        build(tree, child, side ? items + cut : items, side ? count - cut : cut);
        if (tree->stopped) return;
    }
    if (opens) enclose(tree, node->lane, lane / FAN);
}

/* Lists a subtree's points in the working space, and releases everything below its root. */
static void dismantle(hl_kdtree *tree, const kd_node *node) {
    const int32_t link = tree->lanes.at[node->lane].link;
    if (node->axis == LEAF) {
        for (int32_t slot = 0; slot < node->count; slot++)
            hl_push(&tree->items, (kd_item){.index = kd_indices(tree, ~link)[slot]});
        hl_push(&tree->bucket_pool.released, ~link);
        return;
    }
    for (int side = 1; side >= 0; side--) {
        dismantle(tree, &tree->nodes.at[node->child[side]]);
        hl_push(&tree->node_pool.released, node->child[side]);
    }
    if (node->width == 1) hl_push(&tree->fan_pool.released, link);
}

/* Rebuilds a subtree with the next `count` stored points in it. */
static void rebuild(hl_kdtree *tree, kd_node *node, size_t count) {
    tree->items.size = 0;
    dismantle(tree, node);
    for (int32_t lane = 0; lane < node->width; lane++) clear_lane(tree, node->lane + lane);
    for (size_t i = 0; i < count; i++) hl_push(&tree->items, (kd_item){.index = tree->size++});
    build(tree, node, tree->items.at, tree->items.size);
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

static inline int32_t child_for(const kd_node *node, const double *point) {
    return node->child[point[node->axis] >= node->split];
}

/* Updates the path to lead to a point's leaf, and returns its depth. A trajectory's points share
 * most of theirs, and checking steps is faster than finding them, since none waits for the last. */
static int descend(hl_kdtree *tree, const double *point) {
    const kd_node *nodes = tree->nodes.at;
    int32_t *path = tree->path;
    int depth = 0;
    while (nodes[path[depth]].axis != LEAF &&
           child_for(&nodes[path[depth]], point) == path[depth + 1])
        depth++;
    for (int32_t at = path[depth]; nodes[at].axis != LEAF; path[++depth] = at)
        at = child_for(&nodes[at], point);
    return depth;
}

/* Files the next stored point. */
static void insert(hl_kdtree *tree) {
    kd_node *nodes = tree->nodes.at;
    const int32_t index = tree->size, *path = tree->path;
    const int depth = descend(tree, point_at(tree, index));
    int top = depth;
    if (nodes[path[depth]].count < BUCKET) {
        admit(tree, &nodes[path[depth]], tree->size++);
    } else {
        if (too_tall(depth + 1, tree->size))
            while (!too_tall(depth + 1 - top, nodes[path[top]].count)) top--;
        rebuild(tree, &nodes[path[top]], 1);
    }
    while (top > 0) admit(tree, &nodes[path[--top]], index);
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
    kd_node *root = &tree->nodes.at[take(&tree->node_pool)];
    *root = (kd_node){.lane = open_fan(tree) * FAN, .width = FAN};
    build_leaf(tree, root, NULL, 0);
    return tree;
}

void hl_kdtree_free(hl_kdtree *tree) {
    if (!tree) return;
    free(tree->points.at);
    free(tree->items.at);
    free(tree->extent.at);
    free(tree->nodes.at);
    free(tree->node_pool.released.at);
    free(tree->lanes.at);
    free(tree->boxes.memory.at);
    free(tree->fan_pool.released.at);
    free(tree->coordinates.memory.at);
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
        rebuild(tree, tree->nodes.at, count);
    else
        while (count--) insert(tree);
    return HL_OK;
}

static hl_status fill(hl_kdtree *fresh, const hl_kdtree *old, const double *points, size_t count) {
    const size_t size = (size_t)old->size;
    HL_TRY(hl_kdtree_reserve(fresh, size + count));
    HL_TRY(store(fresh, 0, old->points.at, size));
    HL_TRY(store(fresh, size, points, count));
    rebuild(fresh, fresh->nodes.at, size + count);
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
