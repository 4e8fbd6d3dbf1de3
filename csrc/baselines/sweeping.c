#include "sweeping.h"

#include <math.h>

#include "isa.h"

/* The word that holds a state's bit at a priority. */
static uint64_t *word_of(const hl_sweeper *sweeper, int32_t state, int priority) {
    return &sweeper->queued.at[(size_t)state / 64 * HL_PRIORITIES + priority];
}

void hl_sweeper_queue(hl_sweeper *sweeper, int32_t state, int priority) {
    const int former = sweeper->priorities.at[state];
    const uint64_t bit = (uint64_t)1 << state % 64;
    *word_of(sweeper, state, former) &= ~bit;
    *word_of(sweeper, state, priority) |= bit;
    sweeper->counts[former]--, sweeper->counts[priority]++;
    sweeper->priorities.at[state] = (uint8_t)priority;
}

static int highest_bit(uint64_t bits) {
#if defined(__GNUC__)
    return 63 - __builtin_clzll(bits);
#else
    int bit = 63;
    while (!(bits >> bit)) bit--;
    return bit;
#endif
}

/* Takes the next state of the highest priority from the queue, or gives -1. Going down through the
 * numbers tends to meet a successor, which is made later, before the states that lead to it. */
static int32_t next_state(hl_sweeper *sweeper) {
    int priority = HL_PRIORITIES - 1;
    while (priority && !sweeper->counts[priority]) priority--;
    if (!priority) return -1;
    int32_t first = sweeper->cursor / 64 * 64;
    uint64_t bits =
        *word_of(sweeper, first, priority) & (((uint64_t)1 << sweeper->cursor % 64) - 1);
    while (!bits) {
        first = first ? first - 64 : (int32_t)(sweeper->states.size - 1) / 64 * 64;
        bits = *word_of(sweeper, first, priority);
    }
    sweeper->cursor = first + highest_bit(bits);
    hl_sweeper_queue(sweeper, sweeper->cursor, 0);
    return sweeper->cursor;
}

/* The value that a state's choices now give it. */
static inline double backed_up(const hl_sweeper *sweeper, int32_t state) {
    const double *q = sweeper->q.at + (size_t)state * sweeper->n_actions;
    double best = sweeper->v_min;
    for (int32_t a = 0; a < sweeper->n_actions; a++) best = q[a] > best ? q[a] : best;
    return best < sweeper->v_max ? best : sweeper->v_max;
}

/* Raises a state's priority to match its error: one level for each factor of 4. */
static inline void review(hl_sweeper *sweeper, int32_t state) {
    const double error = fabs(backed_up(sweeper, state) - sweeper->values.at[state]);
    int priority = sweeper->priorities.at[state];
    if (error <= sweeper->tolerance * (1 << 2 * priority)) return;
    while (priority < HL_PRIORITIES - 1 && error > sweeper->tolerance * (1 << 2 * priority))
        priority++;
    hl_sweeper_queue(sweeper, state, priority);
}

int32_t hl_sweeper_run(hl_sweeper *sweeper, int32_t budget) {
    int32_t done = 0;
    for (int32_t state; done < budget && (state = next_state(sweeper)) >= 0;) {
        const double value = backed_up(sweeper, state), change = value - sweeper->values.at[state];
        sweeper->values.at[state] = value;
        const hl_link *link = sweeper->states.at[state].links.at;
        const size_t count = sweeper->states.at[state].links.size;
        for (size_t i = 0; i < count; i++) sweeper->q.at[link[i].choice] += link[i].share * change;
        for (size_t i = 0; i < count; i++)
            if (i == 0 || link[i].state != link[i - 1].state) review(sweeper, link[i].state);
        done += 1 + (int32_t)count;
    }
    return done;
}

/* Asks for a state's links at once. A search would wait for each of its probes in turn. */
HL_KERNEL void prefetch_links(const hl_state *state) {
    for (size_t i = 0; i < 8; i++) HL_PREFETCH(state->links.at + state->links.size * i / 8);
}

/* Where a choice's link is, or belongs, among a state's. */
static hl_link *find_link(const hl_state *state, int32_t choice) {
    hl_link *first = state->links.at;
    size_t count = state->links.size;
    for (; count > 1; count -= count / 2) first += first[count / 2].choice < choice ? count / 2 : 0;
    return first + (count && first->choice < choice);
}

/* Removes a choice's links from its successors, other than those marked as staying. */
static void unlink_choice(hl_sweeper *sweeper, int32_t choice) {
    hl_choice *model = &sweeper->choices.at[choice];
    while (model->successors.size) {
        hl_state *next = &sweeper->states.at[model->successors.at[--model->successors.size]];
        if (next->stays) continue;
        hl_link *link = find_link(next, choice);
        memmove(link, link + 1, (next->links.at + --next->links.size - link) * sizeof *link);
    }
}

static void set_link(hl_state *state, hl_link link) {
    hl_link *at = find_link(state, link.choice), *end = state->links.at + state->links.size;
    if (at == end || at->choice != link.choice) {
        memmove(at + 1, at, (end - at) * sizeof link);
        state->links.size++;
    }
    *at = link;
}

hl_status hl_sweeper_model(hl_sweeper *sweeper, int32_t state, int32_t action, double reward,
                           const hl_successor *successors, size_t count) {
    const int32_t choice = state * sweeper->n_actions + action;
    hl_choice *model = &sweeper->choices.at[choice];
    hl_state *states = sweeper->states.at;
    HL_TRY(hl_reserve(&model->successors, count));
    double looping = 0;
    for (size_t i = 0; i < count; i++) {
        hl_state *next = &states[successors[i].state];
        HL_TRY(hl_reserve(&next->links, next->links.size + 1));
        prefetch_links(next);
        if (successors[i].state == state) looping = successors[i].probability;
    }
    for (size_t i = 0; i < count; i++) states[successors[i].state].stays = true;
    unlink_choice(sweeper, choice);

    /* A loop back to the state is solved in closed form: the action repeats until it leaves. */
    const double repeats = 1 / fmax(1 - sweeper->gamma * looping, 1e-9);
    double q = reward * repeats;
    for (size_t i = 0; i < count; i++) {
        const int32_t next = successors[i].state;
        states[next].stays = false;
        if (next == state) continue;
        const float share = (float)(sweeper->gamma * successors[i].probability * repeats);
        set_link(&states[next], (hl_link){state, choice, share});
        hl_push(&model->successors, next);
        q += share * sweeper->values.at[next];
    }
    model->known = true;
    sweeper->q.at[choice] = q;
    review(sweeper, state);
    return HL_OK;
}

void hl_sweeper_forget(hl_sweeper *sweeper, int32_t state, int32_t action) {
    const int32_t choice = state * sweeper->n_actions + action;
    if (!sweeper->choices.at[choice].known) return;
    unlink_choice(sweeper, choice);
    sweeper->choices.at[choice].known = false;
    sweeper->q.at[choice] = sweeper->v_max;
    review(sweeper, state);
}

void hl_sweeper_bound(hl_sweeper *sweeper, double v_min, double v_max) {
    if (v_min == sweeper->v_min && v_max == sweeper->v_max) return;
    sweeper->v_min = v_min, sweeper->v_max = v_max;
    for (size_t choice = 0; choice < sweeper->choices.size; choice++)
        if (!sweeper->choices.at[choice].known) sweeper->q.at[choice] = v_max;
    for (size_t state = 0; state < sweeper->states.size; state++) review(sweeper, (int32_t)state);
}

hl_status hl_sweeper_reserve(hl_sweeper *sweeper, size_t count) {
    if (count > (size_t)(INT32_MAX / sweeper->n_actions)) return HL_TOO_LARGE;
    HL_TRY(hl_reserve(&sweeper->states, count));
    HL_TRY(hl_reserve(&sweeper->values, count));
    HL_TRY(hl_reserve(&sweeper->priorities, count));
    HL_TRY(hl_reserve(&sweeper->queued, (count / 64 + 1) * HL_PRIORITIES));
    HL_TRY(hl_reserve(&sweeper->choices, count * sweeper->n_actions));
    return hl_reserve(&sweeper->q, count * sweeper->n_actions);
}

void hl_sweeper_add(hl_sweeper *sweeper) {
    if (sweeper->states.size % 64 == 0)
        for (int priority = 0; priority < HL_PRIORITIES; priority++) hl_push(&sweeper->queued, 0);
    sweeper->counts[0]++;
    hl_push(&sweeper->states, (hl_state){0});
    hl_push(&sweeper->values, sweeper->v_max);
    hl_push(&sweeper->priorities, 0);
    for (int32_t a = 0; a < sweeper->n_actions; a++) {
        hl_push(&sweeper->choices, (hl_choice){0});
        hl_push(&sweeper->q, sweeper->v_max);
    }
}

void hl_sweeper_free(hl_sweeper *sweeper) {
    for (size_t i = 0; i < sweeper->states.size; i++) free(sweeper->states.at[i].links.at);
    for (size_t i = 0; i < sweeper->choices.size; i++) free(sweeper->choices.at[i].successors.at);
    free(sweeper->states.at);
    free(sweeper->choices.at);
    free(sweeper->values.at);
    free(sweeper->q.at);
    free(sweeper->priorities.at);
    free(sweeper->queued.at);
}
