/* Putting neighbours in order. A mispredicted branch costs as much as a hundred comparisons made
 * side by side, so short lists are sorted by counting the keys below each. */
#ifndef HL_KDTREE_ORDER_H
#define HL_KDTREE_ORDER_H

#include <stdbool.h>

#include "kdtree_layout.h"

enum { SHORT_LIST = 256 };

HL_KERNEL bool closer(hl_neighbour a, hl_neighbour b) {
    return a.distance2 < b.distance2 || (a.distance2 == b.distance2 && a.index < b.index);
}

/* Copies a short list in the order of its distinct keys, padded to a multiple of BUCKET. */
HL_KERNEL void sort_by_key(const hl_neighbour *restrict from, const int32_t *keys, size_t count,
                           hl_neighbour *restrict to) {
    for (size_t begin = 0; begin < count; begin += BUCKET) {
        int32_t place[BUCKET] = {0};
        for (size_t other = 0; other < count; other++)
            for (size_t lane = 0; lane < BUCKET; lane++)
                place[lane] += keys[other] < keys[begin + lane];
        for (size_t lane = 0; lane < BUCKET && begin + lane < count; lane++)
            to[place[lane]] = from[begin + lane];
    }
}

/* Copies one leaf's hits, nearest first. The leading bits of the distances nearly sort it, and
 * insertion does the rest. */
HL_KERNEL void sort_by_distance(const hl_neighbour *restrict from, size_t count,
                                hl_neighbour *restrict to) {
    int32_t keys[BUCKET] = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &from[i].distance2, sizeof bits);
        keys[i] = (int32_t)((bits >> 32) / BUCKET * BUCKET + i);
    }
    sort_by_key(from, keys, count, to);
    for (size_t i = 1; i < count; i++) {
        if (to[i - 1].distance2 < to[i].distance2) continue;
        const hl_neighbour item = to[i];
        size_t at = i;
        for (; at > 0 && closer(item, to[at - 1]); at--) to[at] = to[at - 1];
        to[at] = item;
    }
}

/* Merges two sorted lists into the first, keeps the k nearest, and returns the new length. */
HL_KERNEL size_t merge(hl_neighbour *restrict list, size_t count, size_t k,
                       const hl_neighbour *restrict fresh, size_t left) {
    if (!count && left > k) left = k;
    while (count + left > k) {
        const bool drop_fresh = !count || closer(list[count - 1], fresh[left - 1]);
        left -= drop_fresh;
        count -= !drop_fresh;
    }
    const size_t length = count + left;
    for (; left; left--) {
        const hl_neighbour item = fresh[left - 1];
        for (; count && closer(item, list[count - 1]); count--)
            list[count + left - 1] = list[count - 1];
        list[count + left - 1] = item;
    }
    return length;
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
