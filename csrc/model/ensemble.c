#include "ensemble.h"

#include <math.h>
#include <string.h>

#include "isa.h"

#define LEAST_SPREAD 0.003f /* of the usual change; less lets easy rows drown the others */
#define WILD 6.0f           /* errors of more spreads than this pull no harder */

static inline float spread_of(float output) {
    return LEAST_SPREAD + hl_rough_exp(output < 1.5f ? output : 1.5f);
}

void hl_likelihood_loss(const void *settings, const float *outputs, const float *targets,
                        float *slopes) {
    const hl_targets *kinds = settings;
    const int32_t n = kinds->count;
    const float *is_flag = kinds->is_flag;
    HL_INDEPENDENT
    for (int32_t i = 0; i < n; i++) {
        const float spread = spread_of(outputs[n + i]);
        const float z = hl_clip((outputs[i] - targets[i]) / spread, -WILD, WILD);
        const float widen = (spread - LEAST_SPREAD) * (z * z - 1);
        slopes[i] = z;
        slopes[n + i] = (1 - is_flag[i]) * (outputs[n + i] > 1.5f && widen > 0 ? 0 : -widen);
    }
    for (int32_t i = 0; i < n; i++)
        if (is_flag[i]) slopes[i] = 4 * (hl_chance(outputs[i]) - targets[i]);
}

static void add_trend(const hl_ensemble *model, int32_t rows, const float *inputs, float *outputs) {
    const int32_t n = model->dim + model->features, width = model->members->width;
    _Alignas(64) float columns[HL_MAX_VARIABLES + HL_MAX_FEATURES][HL_BLOCK];
    _Alignas(64) float sums[HL_MAX_VARIABLES][HL_BLOCK];
    memset(sums, 0, model->dim * sizeof *sums);
    memset(columns, 0, n * sizeof *columns);
    for (int32_t r = 0; r < rows; r++)
        for (int32_t i = 0; i < n; i++) columns[i][r] = inputs[r * n + i];
    model->members->kernels->trend(model->n_factors, model->factors, *columns, *sums);
    for (int32_t r = 0; r < rows; r++)
        for (int32_t i = 0; i < model->dim; i++)
            outputs[r * width + i] = model->share[i] * outputs[r * width + i] + sums[i][r];
}

void hl_ensemble_step(const hl_ensemble *model, int32_t member, int32_t rows, const float *inputs,
                      const float *draws, float *outcomes, float *excess) {
    static const float NO_DRAWS[HL_MAX_VARIABLES];
    const hl_ensemble m = *model;
    const int32_t d = m.dim, n = d + m.features, width = m.members->width;
    _Alignas(64) float outputs[HL_BLOCK * HL_MAX_WIDTH];
    hl_network_forward(&m.members[member], rows, inputs, n, outputs);
    if (m.n_factors) add_trend(model, rows, inputs, outputs);

    /* Spreads are taken for the whole block, since a row is too short to fill vectors. */
    float noises[HL_BLOCK * HL_MAX_VARIABLES];
    for (int32_t r = 0; r < rows; r++)
        for (int32_t i = 0; i < d; i++) noises[r * d + i] = outputs[r * width + d + i];
    for (int32_t i = 0; i < rows * d; i++) noises[i] = draws ? spread_of(noises[i]) * draws[i] : 0;

    for (int32_t r = 0; r < rows; r++) {
        const float *state = inputs + r * n, *means = outputs + r * width;
        const float *draw = draws ? draws + r * d : NO_DRAWS;
        float *next = outcomes + r * (n + d), *change = next + n;
        float beyond[HL_MAX_VARIABLES], clipped = 0;
        HL_INDEPENDENT
        for (int32_t i = 0; i < d; i++) {
            change[i] = hl_clip(means[i] + m.noise[i] * noises[r * d + i], m.least[i], m.most[i]);
            const float free = state[i] + m.unit[i] * change[i];
            next[i] = hl_clip(free, m.low[i], m.high[i]);
            beyond[i] = fabsf(free - next[i]);
        }
        for (int32_t i = 0; i < d; i++) {
            if (!m.is_flag[i]) {
                clipped += beyond[i];
                continue;
            }
            next[i] = means[i] > 1.7f * draw[i] ? 1 : -1; /* 1.7 normal draws are near logistic */
            change[i] = (next[i] - state[i]) / m.unit[i];
        }
        for (int32_t i = d; i < n; i++) next[i] = state[i];
        excess[r] += clipped;
    }
}

void hl_ensemble_doubt(const hl_ensemble *model, int32_t member, const float *inputs,
                       const float *draws, const float *outcomes, float *doubt) {
    const int32_t d = model->dim, n = d + model->features;
    float others[HL_BLOCK * (2 * HL_MAX_VARIABLES + HL_MAX_FEATURES)], excess[HL_BLOCK] = {0};
    hl_ensemble_step(model, member, HL_BLOCK, inputs, draws, others, excess);
    float moving = 1e-6f;
    for (int32_t i = 0; i < d; i++) moving += model->most[i] > 0;
    for (int32_t r = 0; r < HL_BLOCK; r++) {
        float square = 0;
        for (int32_t i = r * (n + d) + n; i < (r + 1) * (n + d); i++)
            square += (others[i] - outcomes[i]) * (others[i] - outcomes[i]);
        doubt[r] = sqrtf(square / moving);
    }
}
