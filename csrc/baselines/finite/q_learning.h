/* Tabular Q-learning (Watkins), epsilon-greedy, with every value starting at 0. */
#ifndef HL_Q_LEARNING_H
#define HL_Q_LEARNING_H

#include "index/keys.h"
#include "runtime/agent.h"

/* What is kept about one action in one state. */
typedef struct {
    double value;
    double reward; /* the first outcome seen: its reward */
    int32_t next;  /* and its state, or -1 if it was terminal */
    int32_t tries;
    bool noisy;  /* a later outcome differed */
    bool masked; /* a mask has forbidden it, which stands until it is tried */
} hl_q_entry;

/* Make it all zeros but for states.dim, n_actions, the three settings and rng. */
typedef struct {
    hl_keys states;
    int32_t n_actions;
    double gamma, epsilon;
    double learning_rate; /* or 0 for a rate that suits each entry's noise */
    hl_rng rng;
    HL_ARRAY(hl_q_entry) entries; /* [states][n_actions] */
    HL_ARRAY(double) q;           /* [n_actions] */
} hl_q_learning;

/* Sets the agent up, and writes its table. */
hl_status hl_q_learning_start(hl_q_learning *agent, hl_agent *table);

/* Writes the state of an observation, after adding it if it is new. */
hl_status hl_q_learning_state(hl_q_learning *agent, const double *obs, int32_t *state);

/* Releases the memory. */
void hl_q_learning_free(hl_q_learning *agent);

#endif
