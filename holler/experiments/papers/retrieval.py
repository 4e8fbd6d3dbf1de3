"""The CAPI paper's motivating example: what each similarity retrieves beside a sealed room."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym

import holler
from holler.baselines.finite.case_based import CaseBasedAgent
from holler.runtime.driver import Env

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SEALED_ROOM: dict[str, Any] = {
    "layout": [
        "........#....",
        "...*....#....",
        "........#....",
        ".....*..#..B.",
        "........#....",
        "..*.....#....",
        "........#####",
        ".G...*.......",
        ".............",
    ],
    "goals": {"G": 100, "B": 10},
}
QUERY = (3, 7)

# Both agents learn from these walks, each a start and its moves, so they hold the same cases.
WALKS = [((1, 9), "DDDRRU"), ((2, 4), "DDDDLLLD"), ((8, 8), "LLLLLLLU")]
MOVES = "UDLR"


def taught(kind: type[CaseBasedAgent], env: Env) -> CaseBasedAgent:
    """An agent that has learned from the walks alone."""
    agent = kind(env)
    for start, moves in WALKS:
        obs, _ = env.reset(options={"state": start})
        for action in map(MOVES.index, moves):
            next_obs, reward, terminated, truncated, _ = env.step(action)
            agent.observe(obs, action, float(reward), next_obs, terminated, truncated)
            obs = next_obs
    return agent


def draw_retrieval(kind: type[CaseBasedAgent], axes: "Axes") -> None:
    """Draw what an agent retrieves for a state just outside the room."""
    env = gym.make("holler/Maze-v0", **SEALED_ROOM)
    solution, explanation = holler.value_iteration(env), taught(kind, env).explain(QUERY)
    truth = solution.values[(solution.states == QUERY).all(axis=1)].item()
    explanation.draw(env, axes)
    axes.set_title(f"{kind.__name__} estimates {explanation.value:.1f}; the truth is {truth:.1f}")
