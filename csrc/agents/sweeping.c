#include "sweeping.h"

#include <math.h>

static bool precedes(const hl_sweeper *sweeper, int32_t a, int32_t b) {
    const double *priorities = sweeper->priorities.at;
    return priorities[a] > priorities[b] || (priorities[a] == priorities[b] && a < b);
}

static void place(hl_sweeper *sweeper, size_t at, int32_t state) {
    sweeper->heap.at[at] = state;
    sweeper->places.at[state] = (int32_t)at;
}

void hl_sweeper_queue(hl_sweeper *sweeper, int32_t state, double priority) {
    const int32_t *heap = sweeper->heap.at;
    const bool queued = sweeper->priorities.at[state] > 0;
    if (!queued && priority == 0) return;
    size_t at = queued ? (size_t)sweeper->places.at[state] : sweeper->heap.size++;
    sweeper->priorities.at[state] = priority;
    if (priority == 0) state = heap[--sweeper->heap.size];
    if (at == sweeper->heap.size) return;
    for (; at > 0 && precedes(sweeper, state, heap[(at - 1) / 2]); at = (at - 1) / 2)
        place(sweeper, at, heap[(at - 1) / 2]);
    for (size_t child; (child = 2 * at + 1) < sweeper->heap.size; at = child) {
        child += child + 1 < sweeper->heap.size && precedes(sweeper, heap[child + 1], heap[child]);
        if (!precedes(sweeper, heap[child], state)) break;
        place(sweeper, at, heap[child]);
    }
    place(sweeper, at, state);
}

/* The value that a state's choices now give it. */
static double backed_up(const hl_sweeper *sweeper, int32_t state) {
    const double *q = sweeper->q.at + (size_t)state * sweeper->n_actions;
    double best = sweeper->v_min;
    for (int32_t a = 0; a < sweeper->n_actions; a++) best = q[a] > best ? q[a] : best;
    return best < sweeper->v_max ? best : sweeper->v_max;
}

static void review(hl_sweeper *sweeper, int32_t state) {
    const double error = fabs(backed_up(sweeper, state) - sweeper->values.at[state]);
    hl_sweeper_queue(sweeper, state, error > sweeper->tolerance ? error : 0);
}

int32_t hl_sweeper_run(hl_sweeper *sweeper, int32_t budget) {
    int32_t done = 0;
    for (; done < budget && sweeper->heap.size; done++) {
        const int32_t state = sweeper->heap.at[0];
        hl_sweeper_queue(sweeper, state, 0);
        const double value = backed_up(sweeper, state), change = value - sweeper->values.at[state];
        sweeper->values.at[state] = value;
        const hl_link *links = sweeper->states.at[state].links.at;
        const size_t count = sweeper->states.at[state].links.size;
        for (size_t i = 0; i < count; i++) {
            sweeper->q.at[links[i].choice] += links[i].share * change;
            if (i + 1 == count || links[i + 1].state != links[i].state)
                review(sweeper, links[i].state);
        }
    }
    return done;
}

/* Where a choice's link is, or belongs, among a state's. */
static size_t find_link(const hl_state *state, int32_t choice) {
    size_t at = 0;
    for (size_t i = 0; i < state->links.size; i++) at += state->links.at[i].choice < choice;
    return at;
}

static void unlink_choice(hl_sweeper *sweeper, int32_t choice) {
    hl_choice *model = &sweeper->choices.at[choice];
    while (model->successors.size) {
        hl_state *next = &sweeper->states.at[model->successors.at[--model->successors.size]];
        const size_t at = find_link(next, choice);
        memmove(next->links.at + at, next->links.at + at + 1,
                (--next->links.size - at) * sizeof(hl_link));
    }
}

hl_status hl_sweeper_model(hl_sweeper *sweeper, int32_t state, int32_t action, double reward,
                           const hl_successor *successors, size_t count) {
    const int32_t choice = state * sweeper->n_actions + action;
    hl_choice *model = &sweeper->choices.at[choice];
    HL_TRY(hl_reserve(&model->successors, count));
    double staying = 0;
    for (size_t i = 0; i < count; i++) {
        hl_state *next = &sweeper->states.at[successors[i].state];
        HL_TRY(hl_reserve(&next->links, next->links.size + 1));
        if (successors[i].state == state) staying = successors[i].probability;
    }

    /* A loop back to the state is solved in closed form: the action repeats until it leaves. */
    const double repeats = 1 / fmax(1 - sweeper->gamma * staying, 1e-9);
    double q = reward * repeats;
    unlink_choice(sweeper, choice);
    for (size_t i = 0; i < count; i++) {
        if (successors[i].state == state) continue;
        const hl_link link = {state, choice, sweeper->gamma * successors[i].probability * repeats};
        hl_state *next = &sweeper->states.at[successors[i].state];
        const size_t at = find_link(next, choice);
        memmove(next->links.at + at + 1, next->links.at + at,
                (next->links.size++ - at) * sizeof(hl_link));
        next->links.at[at] = link;
        hl_push(&model->successors, successors[i].state);
        q += link.share * sweeper->values.at[successors[i].state];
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
    HL_TRY(hl_reserve(&sweeper->heap, count));
    HL_TRY(hl_reserve(&sweeper->places, count));
    HL_TRY(hl_reserve(&sweeper->choices, count * sweeper->n_actions));
    return hl_reserve(&sweeper->q, count * sweeper->n_actions);
}

void hl_sweeper_add(hl_sweeper *sweeper) {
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
    free(sweeper->heap.at);
    free(sweeper->places.at);
}
