/* What a CAPI agent remembers, which its policy, retrieval and expeditions all work on.
 *
 * A state that has no case is worth the floor. With a given model the floor, and so every stored
 * value, is a lower bound. */
#ifndef HL_CAPI_MEMORY_H
#define HL_CAPI_MEMORY_H

#include "index/casebase.h"
#include "projection.h"
#include "runtime/agent.h"

/* The cost to a landmark that no path leads to: above any real one, and its square is finite. */
#define HL_OUT_OF_REACH 1e120

typedef enum { HL_BY_PROJECTION, HL_BY_MANHATTAN, HL_BY_LANDMARKS } hl_retrieval;

typedef struct {
    hl_retrieval retrieval;
    int32_t reach;      /* the expansions of a projection, or the number of neighbours */
    int32_t step_limit; /* a longer episode is learned from in pieces, as if they had timed out */
    double gamma, epsilon;
    double horizon;        /* the floor is this times the lowest reward */
    double learning_rate;  /* at a case's first revision, if the model is learned */
    bool learns_model;     /* or else it is given */
    bool surveys;          /* seeks the lowest reward in all that a new state leads to */
    bool online;           /* also backs up after each step and each time-out */
    bool backs_up_guesses; /* backups use estimates, and not stored values alone */
} hl_capi_settings;

/* What is kept about each state. */
typedef struct {
    int32_t case_number; /* the index of its case plus 1, or 0 */
    int32_t visits, revisions;
    bool consulted; /* learning has read its outcomes from the model */
    bool noisy;     /* an action here has not always had the same outcome */
    bool tried;     /* the agent has acted here, and its model has every allowed action */
} hl_record;

/* An expedition lasts for a step limit's worth of episodes. It sets out after as many idle steps,
 * or twice as many for each one in a row that has found nothing. */
typedef struct {
    int64_t idle;    /* steps since an episode last came to an untried state */
    int64_t seeking; /* steps that the expedition under way has left */
    int64_t backoff; /* how many step limits of idleness the next one waits for */
} hl_schedule;

/* One state of a stored projection. */
typedef struct {
    int32_t state, depth;
    double reward;
} hl_reached;

/* What can be worked out again about each state. Each part holds while its version is current. */
typedef struct {
    double estimate;
    uint64_t estimate_version;
    bool predicted; /* the estimate was made for a prediction, so its model calls are uncounted */

    bool stochastic;
    int32_t first, n_expanded, n_reached; /* its projection in `reached`, expanded states first */
    double ending;                        /* the best return of a path that ends, or -inf */
    uint64_t projection_version;

    int32_t cases_seen; /* the size of the case base when its `matches` were found */
    double swept;       /* its value during a round of sweeps */
} hl_memo;

typedef struct {
    hl_capi_settings settings;
    hl_mdp *mdp;
    hl_status (*poll)(void); /* a failure, such as Ctrl-C, gives up a long run of backups */

    hl_rng rng;
    hl_casebase cases;
    HL_ARRAY(int32_t) case_states; /* [cases], the state of each */
    HL_ARRAY(hl_record) records;   /* [states] */
    HL_ARRAY(int32_t) episode;     /* the states of the episode so far, the current one last */
    bool explored;                 /* the episode has met a new state */
    bool earned;                   /* it has been paid a positive reward */
    bool ventured;                 /* it has acted in an untried state */
    bool sought;                   /* it has taken a step of an expedition */
    hl_schedule schedule;
    double lowest_reward; /* at most 0 */

    /* The caller owns these. */
    const int32_t *landmarks; /* [n_landmarks], their states */
    const double *embedding;  /* [states][n_landmarks], each state's cost to each */
    int32_t n_landmarks;

    uint64_t value_version, model_version; /* they start at 1, and go up with each change */
    int64_t work;                          /* states looked at since the last poll */
    HL_ARRAY(hl_memo) memos;               /* [states] */
    HL_ARRAY(hl_reached) reached;
    HL_ARRAY(hl_match) matches; /* [states][reach] */
    HL_ARRAY(double) discounts; /* gamma^depth */
    HL_ARRAY(double) q;         /* [n_actions] */
    hl_search search;
    hl_kdtree *tree; /* the embeddings of the cases */
    hl_neighbours neighbours;
} hl_capi;

/* Gives each of the MDP's states a record and a memo. */
static inline hl_status hl_capi_cover(hl_capi *capi) {
    HL_TRY(hl_pad(&capi->records, (size_t)capi->mdp->states.size));
    return hl_pad(&capi->memos, (size_t)capi->mdp->states.size);
}

static inline double hl_capi_floor(const hl_capi *capi) {
    return capi->lowest_reward * capi->settings.horizon;
}

/* A state's cost to each landmark. */
static inline const double *hl_capi_embedded(const hl_capi *capi, int32_t state) {
    return capi->embedding + (size_t)state * capi->n_landmarks;
}

/* The value of a state's own case, or the floor. */
static inline double hl_capi_stored(const hl_capi *capi, int32_t state) {
    const int32_t number = capi->records.at[state].case_number;
    return number ? capi->cases.values.at[number - 1] : hl_capi_floor(capi);
}

#endif
