/* The inside of a kd-tree, shared by the code that grows it and the code that searches it.
 *
 * Nodes lie in one array and are linked by number, the root being 0. An inner node's points with
 * coordinate below `split` are on its left, those above on its right, and equal ones are divided by
 * index, so that duplicates balance too.
 *
 * Searches do not read the nodes. They read fans, each of which stands for three levels of nodes
 * and has a lane for each subtree below those, with its tight bounding box. The root spans the
 * lanes of fan 0, and a node gives half of its lanes to each child. An inner node that is left with
 * one lane opens a new fan, and a leaf uses the first of its lanes.
 *
 * A leaf owns a bucket: a copy of its points. Buckets and fans are stored axis by axis, for vector
 * instructions. Unused slots and lanes hold NaN, which fails every comparison. */
#ifndef HL_KDTREE_LAYOUT_H
#define HL_KDTREE_LAYOUT_H

#include "isa.h"
#include "kdtree.h"

enum {
    BUCKET = 48,    /* the most points in a leaf */
    FAN = 8,        /* the lanes of a fan */
    MAX_DEPTH = 64, /* more than the depth allowed to a tree of INT32_MAX points */
    LEAF = -1,      /* a leaf's axis */
};

typedef struct {
    double split;
    int32_t axis;
    int32_t child[2];
    int32_t count;       /* of points below */
    int32_t lane, width; /* the first of its lanes, as fan * FAN + lane, and how many they are */
} kd_node;

typedef struct {
    int32_t link;  /* the fan below, or the complement of the bucket */
    int32_t first; /* the lowest index below, which lets a search skip points that could only tie */
} kd_lane;

/* A point in a subtree that is being built. Its coordinate on the axis being split stands in for
 * a distance, so that the code that orders neighbours serves. */
typedef hl_neighbour kd_item;

/* Hands out the numbers of nodes, fans or buckets, released ones first. */
typedef struct {
    HL_ARRAY(int32_t) released;
    int32_t issued;
} kd_pool;

/* Numbers that begin on a cache line, so that no vector straddles two. */
typedef struct {
    HL_ARRAY(double) memory;
    double *at;
} kd_aligned;

struct hl_kdtree {
    size_t dim;
    int32_t size;
    size_t room; /* the number of points that every array has room for */
    hl_isa isa;
    HL_ARRAY(double) points; /* [index][axis] */
    HL_ARRAY(kd_node) nodes;
    HL_ARRAY(kd_lane) lanes;   /* [fan][lane] */
    kd_aligned boxes;          /* [fan][axis][low, high][lane] */
    kd_aligned coordinates;    /* [bucket][axis][slot] */
    HL_ARRAY(int32_t) indices; /* [bucket][slot] */
    HL_ARRAY(kd_item) items;   /* working space */
    HL_ARRAY(double) extent;   /* likewise: [low, high][axis] */
    int32_t path[MAX_DEPTH];   /* from the root to where the last point went */
    kd_pool node_pool, fan_pool, bucket_pool;
    hl_kdtree_poll *poll; /* set only while hl_kdtree_rebuild builds this tree */
    hl_status stopped;    /* the failure that it returned */
};

static inline double *kd_boxes(const hl_kdtree *tree, int32_t fan) {
    return tree->boxes.at + (size_t)fan * 2 * FAN * tree->dim;
}

static inline int32_t kd_bucket(const hl_kdtree *tree, const kd_node *leaf) {
    return ~tree->lanes.at[leaf->lane].link;
}

static inline double *kd_coordinates(const hl_kdtree *tree, int32_t bucket) {
    return tree->coordinates.at + (size_t)bucket * BUCKET * tree->dim;
}

static inline int32_t *kd_indices(const hl_kdtree *tree, int32_t bucket) {
    return tree->indices.at + (size_t)bucket * BUCKET;
}

#endif
