/* A hash set of finite vectors, numbered in order of insertion. It turns observations into states.
 *
 * An empty set is all zeros but for `dim`. */
#ifndef HL_KEYS_H
#define HL_KEYS_H

#include "array.h"

typedef struct {
    uint32_t hash;
    int32_t number; /* the key's number plus 1, or 0 if the slot is free */
} hl_slot;

typedef struct {
    int32_t dim, size;
    int32_t last;             /* the key found last, which an episode asks for again at once */
    HL_ARRAY(double) vectors; /* [size][dim] */
    hl_slot *slots;           /* open addressing, at most half full */
    size_t n_slots;           /* 0 or a power of two */
} hl_keys;

/* Releases the memory. */
void hl_keys_free(hl_keys *keys);

/* The number of a key, or -1 if it is absent. */
int32_t hl_keys_find(hl_keys *keys, const double *key);

/* Makes room for `count` keys in all. */
hl_status hl_keys_reserve(hl_keys *keys, size_t count);

/* Writes the number of a key, after adding it if it is absent. */
hl_status hl_keys_add(hl_keys *keys, const double *key, int32_t *number);

/* The key of a number. The pointer lasts until the set grows. */
static inline const double *hl_keys_at(const hl_keys *keys, int32_t number) {
    return keys->vectors.at + (size_t)number * keys->dim;
}

/* Lengthens an array that is indexed by key to at least `count` items, the new ones all zeros. */
#define hl_pad(array, count)                                                                       \
    hl_pad_items(&(array)->at, &(array)->size, &(array)->capacity, (count), sizeof *(array)->at)

/* Does the work of hl_pad; `pointer` is the address of the array's data pointer. */
static inline hl_status hl_pad_items(void *pointer, size_t *size, size_t *capacity, size_t count,
                                     size_t item_size) {
    if (count <= *size) return HL_OK;
    HL_TRY(hl_grow(pointer, capacity, count, item_size));
    char *data;
    memcpy(&data, pointer, sizeof data);
    memset(data + *size * item_size, 0, (count - *size) * item_size);
    *size = count;
    return HL_OK;
}

#endif
