#include "run.h"

#include <math.h>

static bool all_finite(const double *values, int32_t count) {
    int finite = 1;
    for (int32_t i = 0; i < count; i++) finite &= values[i] - values[i] == 0;
    return finite;
}

static hl_status begin_episode(hl_run *run, const hl_env *env, const hl_agent *agent) {
    run->seed = (uint32_t)(hl_rng_next(&run->seeds) >> 32);
    hl_rng_seed(&run->env_rng, run->seed);
    run->current = (hl_episode){0};
    memset(run->mask, 1, (size_t)agent->n_actions);
    hl_step start = {.obs = run->obs, .mask = run->mask};
    HL_TRY(env->reset(env->model, run->state, &run->env_rng, &start));
    return all_finite(run->obs, env->obs_dim) ? HL_OK : HL_NOT_FINITE;
}

static hl_status take_step(hl_run *run, const hl_env *env, const hl_agent *agent,
                           const hl_run_plan *plan) {
    HL_TRY(plan->greedy ? hl_act_greedily(agent, run->obs, run->mask, run->q, run->action)
                        : agent->act(agent->self, run->obs, run->mask, run->action));
    hl_step step = {.obs = run->next_obs, .mask = run->mask};
    run->faulty = run->unpaid = false;
    HL_TRY(env->step(env->model, run->state, &run->env_rng, run->action, &step));
    if (!isfinite(step.reward) || !all_finite(step.obs, env->obs_dim)) return HL_NOT_FINITE;

    const hl_transition transition = {
        .obs = run->obs,
        .action = run->action,
        .next_obs = run->next_obs,
        .next_mask = run->mask,
        .reward = step.reward,
        .terminated = step.terminated,
        .truncated = step.truncated || run->current.length + 1 >= plan->step_limit,
    };
    if (plan->recording) HL_TRY(hl_experience_add(plan->recording, &transition));
    if (!plan->greedy && !run->faulty) HL_TRY(agent->observe(agent->self, &transition));

    const bool ended = transition.terminated || transition.truncated;
    HL_TRY(hl_run_count(run, run->unpaid ? 0 : step.reward, ended));
    memcpy(run->obs, run->next_obs, (size_t)env->obs_dim * sizeof *run->obs);
    run->running = !ended;
    return HL_OK;
}

hl_status hl_run_episodes(hl_run *run, const hl_env *env, const hl_agent *agent,
                          const hl_run_plan *plan) {
    int32_t until_poll = agent->steps_per_poll;
    for (int64_t steps = 0, episodes = 0; steps < plan->steps && episodes < plan->episodes;) {
        if (!run->running) HL_TRY(begin_episode(run, env, agent));
        run->running = false; /* a step that fails leaves the env in an unknown state */
        HL_TRY(take_step(run, env, agent, plan));
        steps++;
        episodes += !run->running;
        if (--until_poll <= 0) {
            until_poll = agent->steps_per_poll;
            HL_TRY(plan->poll());
        }
    }
    return HL_OK;
}

hl_status hl_run_count(hl_run *run, double reward, bool ended) {
    HL_TRY(hl_reserve(&run->finished, run->finished.size + 1));
    run->steps++;
    run->current.length++;
    run->current.total_reward += reward;
    if (ended) {
        hl_push(&run->finished, run->current);
        run->current = (hl_episode){0};
    }
    return HL_OK;
}
