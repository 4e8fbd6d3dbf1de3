#include "keys.h"

#include <stdbool.h>

enum { MAX_KEYS = 1 << 28, LANES = 4 };

/* Small whole numbers differ only in their high bits, so fold those down before multiplying. */
static uint64_t mix(uint64_t hash, uint64_t bits) {
    hash ^= bits;
    return (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15) + 1;
}

static uint64_t bits_of(double x) {
    uint64_t bits;
    x += 0.0; /* -0 equals 0, so it must hash alike */
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static uint32_t hash_of(const double *key, int32_t dim) {
    uint64_t hash = 0;
    int32_t i = 0;
    if (dim >= LANES) { /* independent lanes hide the latency of the multiplications */
        uint64_t lanes[LANES] = {0};
        for (; i + LANES <= dim; i += LANES)
            for (int32_t j = 0; j < LANES; j++) lanes[j] = mix(lanes[j], bits_of(key[i + j]));
        for (int32_t j = 0; j < LANES; j++) hash = mix(mix(hash, 0), lanes[j]);
    }
    for (; i < dim; i++) hash = mix(hash, bits_of(key[i]));
    return (uint32_t)(mix(hash, 0) >> 32);
}

static bool holds(const hl_keys *keys, int32_t number, const double *key) {
    const double *stored = hl_keys_at(keys, number);
    if (keys->dim > LANES && memcmp(stored, key, keys->dim * sizeof *key) == 0) return true;
    for (int32_t i = 0; i < keys->dim; i++)
        if (stored[i] != key[i]) return false;
    return true;
}

/* The slot that holds the key, or the free one where it belongs. */
static hl_slot *probe(const hl_keys *keys, const double *key, uint32_t hash) {
    for (size_t i = hash;; i++) {
        hl_slot *slot = &keys->slots[i & (keys->n_slots - 1)];
        if (!slot->number || (slot->hash == hash && holds(keys, slot->number - 1, key)))
            return slot;
    }
}

void hl_keys_free(hl_keys *keys) {
    free(keys->vectors.at);
    free(keys->slots);
}

int32_t hl_keys_find(hl_keys *keys, const double *key) {
    if (keys->size == 0) return -1;
    if (holds(keys, keys->last, key)) return keys->last;
    const int32_t number = probe(keys, key, hash_of(key, keys->dim))->number - 1;
    if (number >= 0) keys->last = number;
    return number;
}

hl_status hl_keys_reserve(hl_keys *keys, size_t count) {
    if (count > MAX_KEYS || count > SIZE_MAX / keys->dim) return HL_TOO_LARGE;
    HL_TRY(hl_reserve(&keys->vectors, count * keys->dim));
    if (2 * count <= keys->n_slots) return HL_OK;

    size_t n_slots = 16;
    while (n_slots < 2 * count) n_slots *= 2;
    hl_slot *slots = calloc(n_slots, sizeof *slots);
    if (!slots) return HL_NO_MEMORY;
    for (size_t old = 0; old < keys->n_slots; old++) {
        if (!keys->slots[old].number) continue;
        size_t i = keys->slots[old].hash;
        while (slots[i & (n_slots - 1)].number) i++;
        slots[i & (n_slots - 1)] = keys->slots[old];
    }
    free(keys->slots);
    keys->slots = slots;
    keys->n_slots = n_slots;
    return HL_OK;
}

hl_status hl_keys_add(hl_keys *keys, const double *key, int32_t *number) {
    HL_TRY(hl_keys_reserve(keys, (size_t)keys->size + 1));
    const uint32_t hash = hash_of(key, keys->dim);
    hl_slot *slot = probe(keys, key, hash);
    if (!slot->number) {
        memcpy(keys->vectors.at + keys->vectors.size, key, keys->dim * sizeof *key);
        keys->vectors.size += keys->dim;
        *slot = (hl_slot){hash, ++keys->size};
    }
    *number = keys->last = slot->number - 1;
    return HL_OK;
}
