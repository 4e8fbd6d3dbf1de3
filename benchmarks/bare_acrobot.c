/* Acrobot as a bare loop, built for this very processor with fused multiply-adds. It has constants
 * for parameters, a fixed start and no checks: a ceiling for a float64 simulator. Each slope of the
 * Runge-Kutta step has a loop of its own over a tile, which is faster than one loop for all. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PI 3.14159265358979323846
#define ROUNDER 0x1.8p52 /* adding it rounds a number to a whole one */
#define DT 0.2
#define INLINE static inline __attribute__((always_inline))

enum { TILE = 256 };

typedef double rows[4][TILE]; /* two angles, then their rates */

typedef struct {
    double sin, cos;
} angle;

/* Good to 1e-14. */
INLINE angle turn(double x) {
    const double rounded = x * (1 / PI) + ROUNDER, r = x - (rounded - ROUNDER) * PI, z = r * r;
    double s = -7.408031343670488e-13, c = -1.106495063437273e-11;
    s = s * z + 1.6050970646122487e-10, c = c * z + 2.0863065339130052e-09;
    s = s * z - 2.505197288121006e-08, c = c * z - 2.7557089482336175e-07;
    s = s * z + 2.7557318055221206e-06, c = c * z + 2.4801585320308506e-05;
    s = s * z - 0.00019841269836466636, c = c * z - 0.0013888888880747268;
    s = s * z + 0.008333333333325928, c = c * z + 0.041666666666541154;
    s = s * z - 0.1666666666666665, c = c * z - 0.49999999999999684;
    union {
        double value;
        uint64_t bits;
    } odd = {rounded}, sine = {r + r * z * s}, cosine = {1 + z * c};
    sine.bits ^= odd.bits << 63, cosine.bits ^= odd.bits << 63;
    return (angle){sine.value, cosine.value};
}

/* Replaces `k` by the slope at `state + time * k`, and adds `weight` times that to `sum`. */
INLINE void slope(rows state, double time, double weight, const double *torque, rows k, rows sum) {
    for (size_t i = 0; i < TILE; i++) {
        double at[4];
        for (int d = 0; d < 4; d++) at[d] = time ? state[d][i] + time * k[d][i] : state[d][i];
        const angle a = turn(at[0]), b = turn(at[1]);
        const double w1 = at[2], w2 = at[3], d1 = 3.5 + b.cos, d2 = 1.25 + 0.5 * b.cos;
        const double phi2 = 4.9 * (a.sin * b.cos + a.cos * b.sin);
        const double phi1 = 14.7 * a.sin - 0.5 * b.sin * w2 * (w2 + 2 * w1) + phi2;
        const double drive = torque[i] - 0.5 * b.sin * w1 * w1 - phi2;
        const double inverse = 1 / (d1 * 1.25 - d2 * d2);
        const double rate[] = {w1, w2, -(d2 * drive + 1.25 * phi1) * inverse,
                               (d1 * drive + d2 * phi1) * inverse};
        for (int d = 0; d < 4; d++) {
            k[d][i] = rate[d];
            sum[d][i] = (time ? sum[d][i] : state[d][i]) + weight * rate[d];
        }
    }
}

INLINE double wrap(double x) { return x - ((x * (0.5 / PI) + ROUNDER) - ROUNDER) * (2 * PI); }

INLINE double clip(double x, double most) { return __builtin_fmin(__builtin_fmax(x, -most), most); }

/* Each step's results overwrite the last step's. The copies are a whole number of tiles. */
void run(size_t steps, size_t copies, const int64_t *restrict actions, rows *restrict states,
         int32_t *restrict age, float *restrict obs, double *restrict reward,
         uint8_t *restrict done) {
    _Alignas(64) rows k, sum, shown;
    _Alignas(64) double torque[TILE];
    for (size_t t = 0; t < steps; t++)
        for (size_t first = 0; first < copies; first += TILE) {
            double (*state)[TILE] = states[first / TILE];
            for (size_t i = 0; i < TILE; i++)
                torque[i] = (int32_t)actions[t * copies + first + i] - 1;
            slope(state, 0, DT / 6, torque, k, sum);
            slope(state, DT / 2, DT / 3, torque, k, sum);
            slope(state, DT / 2, DT / 3, torque, k, sum);
            slope(state, DT, DT / 6, torque, k, sum);
            for (size_t i = 0; i < TILE; i++) {
                const angle a = turn(state[0][i] = wrap(sum[0][i]));
                const angle b = turn(state[1][i] = wrap(sum[1][i]));
                state[2][i] = clip(sum[2][i], 4 * PI), state[3][i] = clip(sum[3][i], 9 * PI);
                shown[0][i] = a.cos, shown[1][i] = a.sin, shown[2][i] = b.cos, shown[3][i] = b.sin;
                reward[first + i] = a.sin * b.sin - a.cos * b.cos - a.cos > 1 ? 0 : -1;
            }
            for (size_t i = 0, at = first; i < TILE; i++, at++) {
                for (int d = 0; d < 4; d++) obs[6 * at + d] = (float)shown[d][i];
                for (int d = 2; d < 4; d++) obs[6 * at + 2 + d] = (float)state[d][i];
            }
            for (size_t at = first; at < first + TILE; at++)
                done[at] = (reward[at] == 0) | (++age[at] >= 500);
            for (uint8_t *at = done + first;
                 (at = memchr(at, 1, (size_t)(done + first + TILE - at))); at++) {
                for (int d = 0; d < 4; d++) state[d][at - done - first] = 0.05;
                age[at - done] = 0;
            }
        }
}
