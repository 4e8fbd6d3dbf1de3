#include "projection.h"

/* A state with more outcomes than this counts as several expansions, to bound a search's work. */
enum { OUTCOMES_PER_EXPANSION = 64 };

void hl_search_free(hl_search *search) {
    free(search->nodes.at);
    free(search->order.at);
    free(search->node_of.at);
    free(search->heap.at);
}

/* Ties go to the node found first, so that where nothing costs, the search is breadth-first. */
static bool before(hl_open a, hl_open b) {
    return (a.cost < b.cost) | ((a.cost == b.cost) & (a.node < b.node));
}

static void sift_up(hl_open *heap, size_t i, hl_open item) {
    for (; i > 0 && before(item, heap[(i - 1) / 2]); i = (i - 1) / 2) heap[i] = heap[(i - 1) / 2];
    heap[i] = item;
}

static int32_t pop(hl_search *search) {
    hl_open *heap = search->heap.at;
    const int32_t first = heap[0].node;
    const size_t size = --search->heap.size;
    size_t i = 0;
    for (size_t child = 1; child < size; i = child, child = 2 * child + 1) {
        child += child + 1 < size && before(heap[child + 1], heap[child]);
        heap[i] = heap[child];
    }
    sift_up(heap, i, heap[size]);
    return first;
}

static void reach(hl_search *search, int32_t from, int32_t action, const hl_outcome *outcome,
                  double gamma) {
    const hl_node *parent = &search->nodes.at[from];
    const double cost = parent->cost + hl_outcome_cost(outcome);
    int32_t node = (int32_t)search->nodes.size;
    if (!outcome->terminal) {
        int32_t *known = &search->node_of.at[outcome->next];
        const hl_node *rival = &search->nodes.at[*known < node ? *known : 0];
        if (rival->state == outcome->next && !rival->terminal) {
            if (cost >= rival->cost) return;
            node = *known;
        }
        *known = node;
        sift_up(search->heap.at, search->heap.size++, (hl_open){cost, node});
    }
    search->nodes.size += (size_t)node == search->nodes.size;
    search->nodes.at[node] = (hl_node){
        .state = outcome->next,
        .parent = from,
        .action = action,
        .depth = parent->depth + 1,
        .cost = cost,
        .reward = parent->reward + parent->discount * outcome->reward,
        .discount = parent->discount * gamma,
        .terminal = outcome->terminal,
    };
}

static hl_status expand(hl_search *search, hl_mdp *mdp, int32_t node, double gamma,
                        int32_t *expansions) {
    const int32_t state = search->nodes.at[node].state;
    HL_TRY(hl_mdp_ask(mdp, state));
    const hl_pair_span *spans = hl_mdp_span(mdp, state, 0);
    size_t total = 0;
    for (int32_t a = 0; a < mdp->n_actions; a++) total += spans[a].count;
    HL_TRY(hl_pad(&search->node_of, (size_t)mdp->states.size));
    HL_TRY(hl_reserve(&search->nodes, search->nodes.size + total));
    HL_TRY(hl_reserve(&search->heap, search->heap.size + total));

    for (int32_t a = 0; a < mdp->n_actions; a++) {
        search->stochastic |= spans[a].count > 1;
        for (int32_t i = 0; i < spans[a].count; i++)
            reach(search, node, a, &mdp->outcomes.at[spans[a].first + i], gamma);
    }
    search->nodes.at[node].expanded = true;
    hl_push(&search->order, node);
    *expansions -= 1 + (int32_t)(total / OUTCOMES_PER_EXPANSION);
    return HL_OK;
}

hl_status hl_search_from(hl_search *search, hl_mdp *mdp, int32_t root, int32_t expansions,
                         double gamma) {
    HL_TRY(hl_pad(&search->node_of, (size_t)mdp->states.size));
    HL_TRY(hl_reserve(&search->nodes, 1));
    HL_TRY(hl_reserve(&search->heap, 1));
    HL_TRY(hl_reserve(&search->order, (size_t)expansions));
    search->nodes.size = search->order.size = search->heap.size = 0;
    search->stochastic = false;
    search->node_of.at[root] = 0;
    hl_push(&search->nodes, ((hl_node){.state = root, .parent = -1, .discount = 1}));
    hl_push(&search->heap, ((hl_open){0, 0}));

    while (expansions > 0 && search->heap.size > 0) {
        const int32_t node = pop(search);
        if (!search->nodes.at[node].expanded) HL_TRY(expand(search, mdp, node, gamma, &expansions));
    }
    return HL_OK;
}
