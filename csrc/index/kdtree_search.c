/* Searching a kd-tree.
 *
 * A box's distance and a point's are summed over the axes in the same order. Rounding is monotonic,
 * so the first never exceeds the second, and answers equal brute force to the last bit. Vector
 * lanes hold different points, so the instruction set changes nothing either. */
#include <float.h>
#include <math.h>

#include "kdtree_layout.h"
#include "kdtree_order.h"

/* GCC would unroll so short a loop first, and then fail to vectorise it. */
#if defined(__GNUC__)
#define KEEP_ROLLED _Pragma("GCC unroll 1")
#else
#define KEEP_ROLLED
#endif

#if HL_X86
#include <immintrin.h>
#endif

enum {
    MAX_FANS = MAX_DEPTH / 3 + 1, /* on the way to a leaf */
    SPARSE = 32,                  /* a bucket with no more points is read only so far */
    SPARE = 12, /* hits beyond 2k that a search within a radius may gather before it first sorts */
    ABREAST = 64 / FAN, /* fans that a search within a radius opens at once: a bit for each lane */
};

/* The first two are constants where this is compiled for speed. */
typedef struct {
    hl_isa isa;
    hl_norm norm;
    const hl_kdtree *tree;
    const double *query;
} kd_search;

/* A fan whose lanes are being visited, the nearest first. */
typedef struct {
    _Alignas(64) double distance2[FAN];
    const kd_lane *lanes;
    uint64_t waiting; /* a bit for each lane that is yet to be visited */
} kd_visit;

/* A depth-first walk over the leaves. */
typedef struct {
    kd_visit path[MAX_FANS];
    int depth;
    hl_neighbour best; /* no point in the last bucket given is closer than this */
} kd_walk;

/* Compilers do not find the one instruction that turns comparisons into bits. */
#if HL_X86
HL_TARGET_AVX2 static inline uint64_t four_at_most(const double *values, double limit) {
    return (uint64_t)_mm256_movemask_pd(
        _mm256_cmp_pd(_mm256_loadu_pd(values), _mm256_set1_pd(limit), _CMP_LE_OQ));
}

HL_TARGET_AVX512 static inline uint64_t eight_at_most(const double *values, double limit) {
    return _mm512_cmp_pd_mask(_mm512_loadu_pd(values), _mm512_set1_pd(limit), _CMP_LE_OQ);
}
#endif

/* A bit for each value that is at most `limit`. The count is a multiple of 8. */
HL_KERNEL uint64_t at_most(hl_isa isa, const double *values, int count, double limit) {
    uint64_t bits = 0;
#if HL_X86
    if (isa == HL_AVX512)
        for (int i = 0; i < count; i += 8) bits |= eight_at_most(values + i, limit) << i;
    if (isa == HL_AVX2)
        for (int i = 0; i < count; i += 4) bits |= four_at_most(values + i, limit) << i;
#endif
    if (isa == HL_BASELINE)
        for (int i = 0; i < count; i++) bits |= (uint64_t)(values[i] <= limit) << i;
    return bits;
}

HL_KERNEL int lowest_bit(uint64_t bits) {
#if defined(__GNUC__)
    return __builtin_ctzll(bits);
#else
    int bit = 0;
    while (!(bits >> bit & 1)) bit++;
    return bit;
#endif
}

/* Takes the gap along one more axis into a distance2. */
HL_KERNEL double extend(hl_norm norm, double sum, double gap) {
    if (norm == HL_EUCLIDEAN) return sum + gap * gap;
    if (norm == HL_MANHATTAN) return sum + fabs(gap);
    return hl_max(sum, fabs(gap));
}

HL_KERNEL void measure_boxes(kd_search s, int32_t fan, double *restrict distance2) {
    const double *low = kd_boxes(s.tree, fan);
    double sum[FAN] = {0};
    for (size_t axis = 0; axis < s.tree->dim; axis++, low += 2 * FAN) {
        const double x = s.query[axis], *high = low + FAN;
        KEEP_ROLLED for (int lane = 0; lane < FAN; lane++) {
            const double closest = hl_min(hl_max(x, low[lane]), high[lane]);
            sum[lane] = extend(s.norm, sum[lane], closest - x);
        }
    }
    memcpy(distance2, sum, sizeof sum);
}

HL_KERNEL void enter(kd_search s, int32_t fan, kd_walk *walk) {
    kd_visit *visit = &walk->path[walk->depth++];
    measure_boxes(s, fan, visit->distance2);
    visit->lanes = &s.tree->lanes.at[fan * FAN];
    visit->waiting = UINT64_MAX;
}

/* The nearest of some lanes, or the first of those that all but tie. */
HL_KERNEL int nearest_lane(const double *distance2, uint64_t lanes) {
    uint64_t least = UINT64_MAX; /* a distance's bits, with its lane in the last three */
    for (; lanes; lanes &= lanes - 1) {
        const int lane = lowest_bit(lanes);
        const uint64_t key = hl_bits(distance2[lane]) / FAN * FAN + (uint64_t)lane;
        least = key < least ? key : least;
    }
    return (int)(least % FAN);
}

/* Like `closer`, for a branch that seldom has to look at the indices. */
HL_KERNEL bool may_beat(hl_neighbour best, hl_neighbour limit) {
    return best.distance2 < limit.distance2 || closer(best, limit);
}

/* Where one lane only ties with points of lower index, as duplicates do, the rest mostly do too. */
HL_KERNEL void drop_late_ties(kd_visit *visit, hl_neighbour limit) {
    for (uint64_t rest = visit->waiting; rest; rest &= rest - 1) {
        const int at = lowest_bit(rest);
        if (!may_beat((hl_neighbour){visit->distance2[at], visit->lanes[at].first}, limit))
            visit->waiting ^= (uint64_t)1 << at;
    }
}

/* The next bucket that could hold a point closer than `limit`, or -1. */
HL_KERNEL int32_t next_bucket(kd_search s, hl_neighbour limit, kd_walk *walk) {
    while (walk->depth) {
        kd_visit *visit = &walk->path[walk->depth - 1];
        const uint64_t near =
            visit->waiting & at_most(s.isa, visit->distance2, FAN, limit.distance2);
        walk->depth -= !(near & (near - 1)); /* unless there is a second lane to come back to */
        if (!near) continue;
        const int at = near & (near - 1) ? nearest_lane(visit->distance2, near) : lowest_bit(near);
        const kd_lane lane = visit->lanes[at];
        visit->waiting = near ^ (uint64_t)1 << at;
        walk->best = (hl_neighbour){visit->distance2[at], lane.first};
        if (!may_beat(walk->best, limit))
            drop_late_ties(visit, limit);
        else if (lane.link < 0)
            return ~lane.link;
        else
            enter(s, lane.link, walk);
    }
    return -1;
}

/* Measures the first `slots` of a bucket, and returns a bit for each that is within `radius2`. */
HL_KERNEL uint64_t measure_points(kd_search s, const double *row, int slots, double radius2,
                                  double *restrict distance2) {
    for (int slot = 0; slot < slots; slot++)
        distance2[slot] = extend(s.norm, -0.0, row[slot] - s.query[0]);
    for (size_t axis = 1; axis < s.tree->dim; axis++) {
        row += BUCKET;
        for (int slot = 0; slot < slots; slot++)
            distance2[slot] = extend(s.norm, distance2[slot], row[slot] - s.query[axis]);
    }
    return at_most(s.isa, distance2, slots, radius2);
}

/* Asks for a bucket's indices and first axis. The processor foresees the rest. */
HL_KERNEL void prefetch(kd_search s, int32_t bucket) {
    for (int slot = 0; slot < BUCKET; slot += 8) HL_PREFETCH(kd_coordinates(s.tree, bucket) + slot);
    for (int slot = 0; slot < BUCKET; slot += 16) HL_PREFETCH(kd_indices(s.tree, bucket) + slot);
}

/* Writes the points of a bucket that are within `radius2`, and returns how many. */
HL_KERNEL size_t scan(kd_search s, int32_t bucket, double radius2, hl_neighbour *restrict out) {
    const double *row = kd_coordinates(s.tree, bucket);
    double distance2[BUCKET];
    uint64_t hits = isnan(row[SPARSE]) ? measure_points(s, row, SPARSE, radius2, distance2)
                                       : measure_points(s, row, BUCKET, radius2, distance2);
    const int32_t *indices = kd_indices(s.tree, bucket);
    size_t count = 0;
    for (; hits; hits &= hits - 1) {
        const int slot = lowest_bit(hits);
        out[count++] = (hl_neighbour){distance2[slot], indices[slot]};
    }
    return count;
}

/* For a small k, hits gather in a list, which is now and then cut back to the best k. Once it has a
 * limit, the walk keeps a bucket ahead, so that neither it nor memory holds up the scans. */
HL_KERNEL size_t nearest_few(kd_search s, size_t k, double radius2, hl_neighbour *restrict out) {
    hl_neighbour list[FEW_ROOM], limit = {radius2, INT32_MAX};
    size_t count = 0, enough = radius2 < DBL_MAX ? 2 * k + SPARE : k;
    kd_walk walk;
    walk.depth = 0;
    enter(s, 0, &walk);
    int32_t ahead = -1;
    for (bool more = true; more;) {
        int32_t bucket = ahead;
        ahead = next_bucket(s, limit, &walk);
        if (limit.distance2 >= DBL_MAX) bucket = ahead, ahead = -1;
        if (ahead >= 0) prefetch(s, ahead);
        if (bucket >= 0) count += scan(s, bucket, limit.distance2, list + count);
        more = bucket >= 0 || ahead >= 0;
        if (more && count < enough) continue;
        if (k > 1)
            sort_ranks(list, count, more ? k - 1 : 0, k - 1);
        else if (count)
            list[0] = closest_of(list, count);
        if (count >= k) limit = list[k - 1], count = k;
        if (ahead >= 0 && !may_beat(walk.best, limit)) ahead = -1;
        enough = 2 * k;
    }
    memcpy(out, list, count * sizeof *out);
    return count;
}

/* For a large k, the best so far form a heap. */
HL_KERNEL size_t nearest_many(kd_search s, size_t k, double radius2, hl_neighbour *restrict out) {
    hl_neighbour hits[BUCKET], limit = {radius2, INT32_MAX};
    size_t count = 0;
    kd_walk walk;
    walk.depth = 0;
    enter(s, 0, &walk);
    for (int32_t bucket; (bucket = next_bucket(s, limit, &walk)) >= 0;) {
        for (size_t i = scan(s, bucket, limit.distance2, hits); i-- > 0;) {
            if (count < k) {
                out[count++] = hits[i];
                if (count == k) make_heap(out, k);
            } else if (closer(hits[i], out[0])) {
                sift_down(out, k, 0, hits[i]);
            }
        }
        if (count == k) limit = out[0];
    }
    if (count < k) make_heap(out, count);
    sort_heap(out, count);
    return count;
}

/* The limit is fixed, so order does not matter. Lanes are sorted into fans and buckets without
 * branches, and buckets are read in a row, which lets the processor overlap them. */
HL_KERNEL hl_status within(kd_search s, double radius2, hl_neighbours *out) {
    int32_t fans[ABREAST * FAN * MAX_FANS], buckets[ABREAST * FAN];
    fans[0] = 0;
    for (size_t n_fans = 1; n_fans;) {
        const size_t count = n_fans < ABREAST ? n_fans : ABREAST;
        size_t n_buckets = 0;
        uint64_t near = 0;
        int32_t opened[ABREAST];
        n_fans -= count;
        for (size_t i = 0; i < count; i++) {
            double distance2[FAN];
            measure_boxes(s, opened[i] = fans[n_fans + i], distance2);
            near |= at_most(s.isa, distance2, FAN, radius2) << i * FAN;
        }
        for (; near; near &= near - 1) {
            const unsigned bit = (unsigned)lowest_bit(near);
            const int32_t link =
                s.tree->lanes.at[opened[bit / FAN] * FAN + (int32_t)(bit % FAN)].link;
            fans[n_fans] = link;
            buckets[n_buckets] = ~link;
            n_fans += link >= 0;
            n_buckets += link < 0;
        }
        for (size_t i = 0; i < n_buckets; i++) prefetch(s, buckets[i]);
        HL_TRY(hl_reserve(out, out->size + n_buckets * BUCKET));
        for (size_t i = 0; i < n_buckets; i++)
            out->size += scan(s, buckets[i], radius2, out->at + out->size);
    }
    return HL_OK;
}

/* Compiles both searches for one instruction set and the Euclidean norm. */
#define SEARCHES(name, ISA, TARGET)                                                                \
    TARGET static size_t nearest_##name(const hl_kdtree *tree, const double *query, size_t k,      \
                                        double radius2, hl_neighbour *out) {                       \
        return nearest_few((kd_search){ISA, HL_EUCLIDEAN, tree, query}, k, radius2, out);          \
    }                                                                                              \
    TARGET static hl_status within_##name(const hl_kdtree *tree, const double *query,              \
                                          double radius2, hl_neighbours *out) {                    \
        return within((kd_search){ISA, HL_EUCLIDEAN, tree, query}, radius2, out);                  \
    }

SEARCHES(baseline, HL_BASELINE, )
SEARCHES(avx2, HL_AVX2, HL_TARGET_AVX2)
SEARCHES(avx512, HL_AVX512, HL_TARGET_AVX512)

double hl_norm_square(hl_norm norm, double radius) {
    if (radius < 0) return -1;
    if (norm != HL_EUCLIDEAN) return radius;
    /* Adding 1 to its bits gives the next number, and after infinity NaN. */
    uint64_t square = hl_bits(radius * radius);
    square -= sqrt(hl_from_bits(square)) > radius;
    while (sqrt(hl_from_bits(square + 1)) <= radius) square++;
    return hl_from_bits(square);
}

int32_t hl_kdtree_nearest_by(const hl_kdtree *tree, hl_norm norm, const double *query, int32_t k,
                             double radius2, hl_neighbour *out) {
    if (k < 1) return 0;
    const kd_search plain = {HL_BASELINE, norm, tree, query};
    if (k > LARGEST_FEW) return (int32_t)nearest_many(plain, (size_t)k, radius2, out);
    if (norm != HL_EUCLIDEAN) return (int32_t)nearest_few(plain, (size_t)k, radius2, out);
    return (int32_t)(tree->isa == HL_AVX512 ? nearest_avx512
                     : tree->isa == HL_AVX2
                         ? nearest_avx2
                         : nearest_baseline)(tree, query, (size_t)k, radius2, out);
}

hl_status hl_kdtree_within_by(const hl_kdtree *tree, hl_norm norm, const double *query,
                              double radius2, hl_neighbours *out) {
    if (norm != HL_EUCLIDEAN)
        return within((kd_search){HL_BASELINE, norm, tree, query}, radius2, out);
    return (tree->isa == HL_AVX512 ? within_avx512
            : tree->isa == HL_AVX2 ? within_avx2
                                   : within_baseline)(tree, query, radius2, out);
}

static int compare_indices(const void *a, const void *b) {
    return ((const hl_neighbour *)a)->index - ((const hl_neighbour *)b)->index;
}

void hl_sort_by_index(hl_neighbour *found, size_t count) {
    if (count > SHORT_LIST) {
        qsort(found, count, sizeof *found, compare_indices);
        return;
    }
    hl_neighbour items[SHORT_LIST];
    int32_t keys[SHORT_LIST + RANKED];
    memset(keys + count, 0, RANKED * sizeof *keys);
    for (size_t i = 0; i < count; i++) items[i] = found[i], keys[i] = found[i].index;
    sort_by_key(items, keys, count, found);
}
