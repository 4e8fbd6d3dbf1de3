/* Growable arrays. Reserve first, then write, so that a failed allocation changes nothing. */
#ifndef HL_ARRAY_H
#define HL_ARRAY_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "status.h"

/* The type of an array of `type`. All zeros is an empty one; release it with free(array.at). */
#define HL_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *at;                                                                                  \
        size_t size, capacity;                                                                     \
    }

/* Makes room for `count` items in all. Pointers into the array do not survive it. */
#define hl_reserve(array, count)                                                                   \
    hl_grow(&(array)->at, &(array)->capacity, (count), sizeof *(array)->at)

/* Appends to an array that has room. */
#define hl_push(array, item) ((array)->at[(array)->size++] = (item))

/* Does the work of hl_reserve; `pointer` is the address of the array's data pointer. */
static inline hl_status hl_grow(void *pointer, size_t *capacity, size_t count, size_t item_size) {
    if (count <= *capacity) return HL_OK;
    if (count > SIZE_MAX / 2 / item_size) return HL_TOO_LARGE;
    const size_t grown = count > *capacity * 3 / 2 ? count : *capacity * 3 / 2;
    void *data;
    memcpy(&data, pointer, sizeof data);
    data = realloc(data, grown * item_size);
    if (!data) return HL_NO_MEMORY;
    memcpy(pointer, &data, sizeof data);
    *capacity = grown;
    return HL_OK;
}

#endif
