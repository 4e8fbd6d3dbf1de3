/* Sarsa(lambda) with replacing traces over tile coding.
 *
 * A transition's error needs the next action, so it stays open until the next transition is
 * observed. One that no other follows is closed with the greedy action. */
#ifndef HL_SARSA_H
#define HL_SARSA_H

#include "index/tiles.h"
#include "runtime/experience.h"

typedef struct {
    int32_t n_actions, tilings, max_tiles;
    double alpha; /* shared among the tilings */
    double gamma, lambda, epsilon, epsilon_decay;
    double horizon; /* how many steps' rewards a value can hold */
} hl_sarsa_settings;

typedef struct {
    hl_sarsa_settings settings;
    hl_projection projection;
    hl_rng rng;
    hl_tiles tiles;
    hl_doubles weights;       /* [tile][action] */
    HL_ARRAY(int32_t) places; /* of each weight among the eligible, or -1 */
    HL_ARRAY(int32_t) eligible;
    hl_doubles traces; /* of the eligible weights */

    /* What a value is before any learning: 0, or a positive first reward kept up for ever. From
     * below, the first action tried would always look best. */
    bool started;
    double prior;

    bool open;                   /* whether the last transition awaits its next action */
    double open_error;           /* its reward less its value */
    double open_obs[HL_MAX_DIM]; /* where it led */

    bool remembering; /* whether to keep transitions, for tiles that may yet be laid anew */
    hl_experience experience;

    /* The tiles at the observation last coded, which act and observe would each work out. */
    bool coded;
    double coded_obs[HL_MAX_DIM];
    int32_t active[HL_MAX_TILINGS];
    double *q;
} hl_sarsa;

/* Sets up an agent that was all zeros, and fills in its table. The projection's unit is a tile. */
hl_status hl_sarsa_init(hl_sarsa *agent, const hl_sarsa_settings *settings,
                        const hl_projection *projection, hl_agent *table);

void hl_sarsa_free(hl_sarsa *agent);

/* Gives a new agent saved tiles, their weights, and the traces of those that are eligible. */
hl_status hl_sarsa_restore(hl_sarsa *agent, size_t n_tiles, const uint64_t *keys,
                           const double *weights, size_t n_eligible, const int32_t *eligible,
                           const double *traces);

#endif
