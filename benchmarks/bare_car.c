/* Mountain car as a bare loop, built for this very processor with fused multiply-adds. It has
 * constants for parameters, a fixed start and no checks: a ceiling for a float64 simulator. */
#include <stddef.h>
#include <stdint.h>

/* Good to 1e-14 between -3 pi / 2 and 3 pi / 2, which holds the track. */
static inline double cosine(double angle) {
    const double r = 1.5707963267948966 - __builtin_fabs(angle), z = r * r;
    double sum = -7.408031343670488e-13;
    sum = sum * z + 1.6050970646122487e-10;
    sum = sum * z - 2.505197288121006e-08;
    sum = sum * z + 2.7557318055221206e-06;
    sum = sum * z - 0.00019841269836466636;
    sum = sum * z + 0.008333333333325928;
    sum = sum * z - 0.1666666666666665;
    return r + r * z * sum;
}

/* Each step's results go `stride` copies further on, so with 0 they overwrite the last step's. */
void run(size_t steps, size_t copies, size_t stride, const int64_t *restrict actions,
         double *restrict position, double *restrict velocity, int32_t *restrict age,
         float *restrict obs, double *restrict reward, uint8_t *restrict done) {
    for (size_t t = 0; t < steps; t++)
        for (size_t i = 0, at = t * stride; i < copies; i++, at++) {
            const int32_t push = (int32_t)actions[t * copies + i] - 1;
            double x = position[i], v = velocity[i] + 0.001 * push - 0.0025 * cosine(3 * x);
            v = __builtin_fmin(__builtin_fmax(v, -0.07), 0.07);
            x = __builtin_fmin(__builtin_fmax(x + v, -1.2), 0.6);
            const int32_t ended = (x >= 0.5) | (age[i] >= 199);
            obs[2 * at] = (float)(position[i] = ended ? -0.5 : x);
            obs[2 * at + 1] = (float)(velocity[i] = ended | (x <= -1.2) ? 0 : v);
            age[i] = ended ? 0 : age[i] + 1;
            reward[at] = -1;
            done[at] = (uint8_t)ended;
        }
}
