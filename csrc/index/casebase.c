#include "casebase.h"

#include <math.h>

/* A scan beats the tree in more dimensions than this, and over fewer cases than that. */
enum { TREE_DIMS = 6, TREE_CASES = 128 };

/* Past this dimension, a distance between bytes could overflow 32 bits. */
enum { BYTE_DIMS = 1 << 23 };

void hl_casebase_free(hl_casebase *base) {
    hl_keys_free(&base->states);
    hl_kdtree_free(base->tree);
    free(base->values.at);
    free(base->candidates.at);
    free(base->bytes.at);
}

hl_status hl_casebase_retain(hl_casebase *base, const double *state, double value, int32_t *index) {
    HL_TRY(hl_reserve(&base->values, base->values.size + 1));
    HL_TRY(hl_keys_add(&base->states, state, index));
    if ((size_t)*index == base->values.size) hl_push(&base->values, value);
    if (value > base->values.at[*index]) base->values.at[*index] = value;
    return HL_OK;
}

static double manhattan(const hl_casebase *base, int32_t index, const double *query) {
    const double *state = hl_keys_at(&base->states, index);
    double sum = 0;
    for (int32_t i = 0; i < base->states.dim; i++) sum += fabs(state[i] - query[i]);
    return sum;
}

/* Compilers turn this loop into one instruction for 16 bytes. */
static int32_t manhattan_bytes(const uint8_t *a, const uint8_t *b, size_t dim) {
    int32_t sum = 0;
    for (size_t i = 0; i < dim; i++) sum += abs(a[i] - b[i]);
    return sum;
}

static bool nearer(hl_match a, hl_match b) {
    return a.distance < b.distance || (a.distance == b.distance && a.index < b.index);
}

/* Inserts a match into the sorted list of the k nearest, if it belongs there. */
static void offer(hl_match match, int32_t k, hl_match *matches, int32_t *count) {
    if (*count == k && !nearer(match, matches[k - 1])) return;
    int32_t i = *count < k ? (*count)++ : k - 1;
    for (; i > 0 && nearer(match, matches[i - 1]); i--) matches[i] = matches[i - 1];
    matches[i] = match;
}

/* Writes a vector as bytes, or returns false if that would change it. */
static bool narrow(const double *vector, size_t dim, uint8_t *bytes) {
    for (size_t i = 0; i < dim; i++) {
        if (!(vector[i] >= 0 && vector[i] <= UINT8_MAX)) return false;
        bytes[i] = (uint8_t)vector[i];
        if (bytes[i] != vector[i]) return false;
    }
    return true;
}

static hl_status scan(hl_casebase *base, const double *query, int32_t k, int32_t since,
                      hl_match *matches) {
    const size_t dim = base->states.dim, end = base->states.vectors.size;
    base->wide |= dim <= TREE_DIMS || dim > BYTE_DIMS;
    if (!base->wide) {
        HL_TRY(hl_reserve(&base->bytes, end + dim));
        const size_t done = base->bytes.size;
        base->wide = !narrow(base->states.vectors.at + done, end - done, base->bytes.at + done);
        base->bytes.size = end;
    }
    uint8_t *bytes = base->bytes.at;
    const bool in_bytes = !base->wide && narrow(query, dim, bytes + end);
    int32_t count = since < k ? since : k;
    for (int32_t i = since; i < base->states.size; i++) {
        const double distance = in_bytes ? manhattan_bytes(bytes + i * dim, bytes + end, dim)
                                         : manhattan(base, i, query);
        offer((hl_match){distance, i}, k, matches, &count);
    }
    return HL_OK;
}

static hl_status search_tree(hl_casebase *base, const double *query, int32_t k, hl_match *matches) {
    if (!base->tree && !(base->tree = hl_kdtree_new(base->states.dim))) return HL_NO_MEMORY;
    const int32_t done = hl_kdtree_size(base->tree);
    if (done < base->states.size)
        HL_TRY(
            hl_kdtree_add(base->tree, hl_keys_at(&base->states, done), base->states.size - done));

    hl_neighbours *candidates = &base->candidates;
    HL_TRY(hl_reserve(candidates, k));
    const int32_t found =
        hl_kdtree_nearest_by(base->tree, HL_MANHATTAN, query, k, INFINITY, candidates->at);
    for (int32_t i = 0; i < found; i++)
        matches[i] = (hl_match){candidates->at[i].distance2, candidates->at[i].index};
    return HL_OK;
}

hl_status hl_casebase_nearest(hl_casebase *base, const double *query, int32_t k, int32_t since,
                              hl_match *matches) {
    const int32_t fresh = base->states.size - since;
    if (fresh == 0) return HL_OK;
    if (base->states.dim <= TREE_DIMS && fresh > TREE_CASES && fresh > k)
        return search_tree(base, query, k, matches);
    return scan(base, query, k, since, matches);
}
