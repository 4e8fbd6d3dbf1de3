/* The inside of a kd-tree, shared by the code that grows it and the code that searches it.
 *
 * Nodes lie in one array and are linked by number, the root being 0. Each has the tight bounding
 * box of its points. An inner node's points with coordinate below `split` are on its left, those
 * above on its right, and equal ones are divided by index, so that duplicates balance too.
 * If all its points coincide, `split` is NaN. Then new points go right, and a search tries both
 * sides, the left first, where it finds the lowest indices and can skip the rest.
 *
 * A leaf owns a bucket: a copy of its points, stored axis by axis for vector instructions. Unused
 * slots hold NaN, which fails every comparison. */
#ifndef HL_KDTREE_LAYOUT_H
#define HL_KDTREE_LAYOUT_H

#include "isa.h"
#include "kdtree.h"

enum {
    BUCKET = 48,    /* the most points in a leaf */
    MAX_DEPTH = 64, /* more than the depth allowed to a tree of INT32_MAX points */
    LEAF = -1,      /* a leaf's axis */
};

typedef struct {
    double split;
    int32_t axis;
    int32_t child[2];
    int32_t bucket;
    int32_t count; /* of points below */
    int32_t first; /* their lowest index, which lets a search skip points that could only tie */
} kd_node;

/* A point in a subtree that is being built, and its coordinate on the axis being split. */
typedef struct {
    double key;
    int32_t index;
} kd_item;

/* Hands out the numbers of nodes or of buckets, released ones first. */
typedef struct {
    HL_ARRAY(int32_t) released;
    int32_t issued;
} kd_pool;

struct hl_kdtree {
    size_t dim;
    int32_t size;
    size_t room; /* the number of points that every array has room for */
    hl_isa isa;
    HL_ARRAY(double) points; /* [index][axis] */
    HL_ARRAY(kd_node) nodes;
    HL_ARRAY(double) boxes;       /* [node][low, high][axis] */
    HL_ARRAY(double) coordinates; /* [bucket][axis][slot] */
    HL_ARRAY(int32_t) indices;    /* [bucket][slot] */
    HL_ARRAY(kd_item) items;      /* working space */
    kd_pool node_pool, bucket_pool;
    hl_kdtree_poll *poll; /* set only while hl_kdtree_rebuild builds this tree */
    hl_status stopped;    /* the failure that it returned */
};

static inline double *kd_box(const hl_kdtree *tree, int32_t node) {
    return tree->boxes.at + (size_t)node * 2 * tree->dim;
}

static inline double *kd_coordinates(const hl_kdtree *tree, int32_t bucket) {
    return tree->coordinates.at + (size_t)bucket * BUCKET * tree->dim;
}

static inline int32_t *kd_indices(const hl_kdtree *tree, int32_t bucket) {
    return tree->indices.at + (size_t)bucket * BUCKET;
}

#endif
