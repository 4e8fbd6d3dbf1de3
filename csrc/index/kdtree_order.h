/* Putting neighbours in order. A mispredicted branch costs as much as a hundred comparisons made
 * side by side, so short lists are sorted by counting the keys below each. */
#ifndef HL_KDTREE_ORDER_H
#define HL_KDTREE_ORDER_H

#include <stdbool.h>

#include "bits.h"
#include "kdtree_layout.h"

enum {
    LARGEST_FEW = 1024,                      /* beyond this k, the best so far are kept in a heap */
    FEW_ROOM = 2 * LARGEST_FEW + 2 * BUCKET, /* for their list, a bucket's hits and padding */
    SHORT_LIST = 256,                        /* the most neighbours that are sorted by counting */
    RANKED = 32,                             /* keys whose places are counted side by side */
    SHORT_RUN = 64, /* the most that are sorted so by distance: a power of two */
};

HL_KERNEL bool closer(hl_neighbour a, hl_neighbour b) {
    return (a.distance2 < b.distance2) | ((a.distance2 == b.distance2) & (a.index < b.index));
}

/* Moves the items that are closer than `pivot` to the front, and returns how many they are. The
 * loop has no branch, which would be mispredicted half the time, and moves whole items, padding
 * included, since a processor is slow to load at once what it has just stored in pieces. */
HL_KERNEL size_t partition(hl_neighbour *items, size_t count, hl_neighbour pivot) {
    size_t front = 0;
    for (size_t i = 0; i < count; i++) {
        const bool moves = closer(items[i], pivot);
        unsigned char item[sizeof *items];
        memcpy(item, &items[i], sizeof item);
        memmove(&items[i], &items[front], sizeof item);
        memcpy(&items[front], item, sizeof item);
        front += moves;
    }
    return front;
}

/* Picks a pivot at random, so that no order of the items is slow. */
HL_KERNEL hl_neighbour any_of(const hl_neighbour *items, size_t count, uint64_t *random) {
    *random = *random * 6364136223846793005u + 1442695040888963407u;
    return items[(*random >> 32) * count >> 32];
}

/* The distance is found first, since that loop need not wait on comparisons of indices. */
HL_KERNEL hl_neighbour closest_of(const hl_neighbour *list, size_t count) {
    hl_neighbour best = {list[0].distance2, INT32_MAX};
    for (size_t i = 1; i < count; i++) best.distance2 = hl_min(list[i].distance2, best.distance2);
    for (size_t i = 0; i < count; i++) {
        const int32_t index = list[i].index | (list[i].distance2 > best.distance2) * INT32_MAX;
        best.index = index < best.index ? index : best.index;
    }
    return best;
}

/* Copies a short list in the order of its distinct keys, padded to a multiple of RANKED. */
HL_KERNEL void sort_by_key(const hl_neighbour *restrict from, const int32_t *keys, size_t count,
                           hl_neighbour *restrict to) {
    for (size_t begin = 0; begin < count; begin += RANKED) {
        int32_t place[RANKED] = {0};
        for (size_t other = 0; other < count; other++)
            for (size_t lane = 0; lane < RANKED; lane++)
                place[lane] += keys[other] < keys[begin + lane];
        for (size_t lane = 0; lane < RANKED && begin + lane < count; lane++)
            to[place[lane]] = from[begin + lane];
    }
}

/* Sorts a short run, which has room after it up to a multiple of RANKED. The leading bits of the
 * distances nearly do so, and insertion does the rest. */
HL_KERNEL void sort_run(hl_neighbour *list, size_t count) {
    int32_t keys[SHORT_RUN];
    hl_neighbour nearly[SHORT_RUN];
    for (size_t begin = 0; begin < count; begin += RANKED)
        for (size_t i = begin; i < begin + RANKED; i++)
            keys[i] = (int32_t)((hl_bits(list[i].distance2) >> 32) / SHORT_RUN * SHORT_RUN + i);
    sort_by_key(list, keys, count, nearly);
    for (size_t i = 0; i < count; i++) {
        size_t at = i;
        if (i && nearly[i].distance2 <= list[i - 1].distance2)
            for (; at > 0 && closer(nearly[i], list[at - 1]); at--) list[at] = list[at - 1];
        list[at] = nearly[i];
    }
}

/* Puts the neighbours whose ranks are from `first` to `last` in their places, with nearer ones
 * before them and farther ones after: a quicksort that skips the parts that hold none of them. */
HL_KERNEL void sort_ranks(hl_neighbour *list, size_t count, size_t first, size_t last) {
    uint16_t ends[FEW_ROOM]; /* of the parts yet to be sorted, the nearest on top */
    size_t begin = 0, parts = 1;
    ends[0] = (uint16_t)count;
    for (uint64_t random = count; parts && begin <= last;) {
        const size_t end = ends[parts - 1];
        if (end > first && end - begin > SHORT_RUN) {
            const size_t cut = begin + partition(list + begin, end - begin,
                                                 any_of(list + begin, end - begin, &random));
            if (cut > begin) ends[parts++] = (uint16_t)cut;
            continue;
        }
        if (end > first) sort_run(list + begin, end - begin);
        begin = end, parts--;
    }
}

/* Puts `item` at or below `at`, in a heap whose farthest is first. */
static inline void sift_down(hl_neighbour *heap, size_t size, size_t at, hl_neighbour item) {
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && closer(heap[child], heap[child + 1]);
        if (!closer(item, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

static inline void make_heap(hl_neighbour *heap, size_t size) {
    for (size_t at = size / 2; at-- > 0;) sift_down(heap, size, at, heap[at]);
}

static inline void sort_heap(hl_neighbour *heap, size_t size) {
    while (size-- > 1) {
        const hl_neighbour last = heap[size];
        heap[size] = heap[0];
        sift_down(heap, size, 0, last);
    }
}

#endif
