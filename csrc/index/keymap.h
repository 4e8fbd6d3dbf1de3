/* Numbers the cells of an unbounded grid, in order of first use.
 *
 * A cell's key is the sum of its coordinates, each times a fixed random word. So a step along an
 * axis is one addition, and two cells share a key about once in 2^64 pairs. */
#ifndef HL_KEYMAP_H
#define HL_KEYMAP_H

#include "array.h"

/* All zeros is an empty map. */
typedef struct {
    HL_ARRAY(uint64_t) keys; /* by number */
    int32_t *slots;          /* open addressing, at most half full: a number, or -1 */
    int bits;                /* there are 2^bits slots */
} hl_keymap;

/* What one step along an axis adds to a key: SplitMix64 of the axis. */
static inline uint64_t hl_key_stride(int32_t axis) {
    uint64_t word = ((uint64_t)axis + 1) * UINT64_C(0x9E3779B97F4A7C15);
    word = (word ^ word >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    word = (word ^ word >> 27) * UINT64_C(0x94D049BB133111EB);
    return (word ^ word >> 31) | 1;
}

/* The slot that holds a key, or the empty one where it would go. */
static inline int32_t *hl_keymap_slot(const hl_keymap *map, uint64_t key) {
    const size_t last = ((size_t)1 << map->bits) - 1;
    size_t at = (size_t)((key ^ key >> 29) * UINT64_C(0x9E3779B97F4A7C15) >> (64 - map->bits));
    while (map->slots[at] >= 0 && map->keys.at[map->slots[at]] != key) at = (at + 1) & last;
    return &map->slots[at];
}

/* The number of a key, or -1. */
static inline int32_t hl_keymap_find(const hl_keymap *map, uint64_t key) {
    return map->slots ? *hl_keymap_slot(map, key) : -1;
}

/* Numbers a new key, in a map that has room. */
static inline int32_t hl_keymap_add(hl_keymap *map, uint64_t key) {
    const int32_t number = (int32_t)map->keys.size;
    *hl_keymap_slot(map, key) = number;
    hl_push(&map->keys, key);
    return number;
}

/* Makes room for `count` keys in all. */
static inline hl_status hl_keymap_reserve(hl_keymap *map, size_t count) {
    if (count > INT32_MAX / 8) return HL_TOO_LARGE;
    HL_TRY(hl_reserve(&map->keys, count));
    if (2 * count < (size_t)1 << map->bits && map->slots) return HL_OK;
    int bits = 6;
    while ((size_t)1 << bits < 4 * count) bits++;
    int32_t *slots = malloc(sizeof *slots << bits);
    if (!slots) return HL_NO_MEMORY;
    free(map->slots);
    map->slots = memset(slots, -1, sizeof *slots << bits);
    map->bits = bits;
    for (size_t i = 0; i < map->keys.size; i++) *hl_keymap_slot(map, map->keys.at[i]) = (int32_t)i;
    return HL_OK;
}

static inline void hl_keymap_free(hl_keymap *map) {
    free(map->keys.at);
    free(map->slots);
}

#endif
