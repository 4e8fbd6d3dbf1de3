"""The Baby Toy experiment of Zang and Isbell, "Similarity in Reinforcement Learning", §6.2."""

from math import inf
from typing import Any

from holler.data.results import Results
from holler.experiments.papers import convergence
from holler.experiments.papers.convergence import claim, cost_table, curves, evaluation
from holler.report.page import Block, Section, TextTable

TASK = "baby-toy"

# A measurement takes as long as thousands of steps, so the slower agents are measured less often.
# ManCAPI is stopped once it has taken over a hundred times CAPI's steps.
OVERRIDES: dict[str, dict[str, Any]] = {
    "mancapi": {"steps": 150_000, "evaluation": {"every": 15_000}},
    "mancapi-literal": {"steps": 150_000, "evaluation": {"every": 15_000}},
    "q-learning": {"evaluation": {"every": 15_000}},
    "capi-learned": {"evaluation": {"every": 2000}},
    "capi-compiled": {"evaluation": {"every": 400}},
}

DESCRIPTION: dict[str, Any] = {
    "title": "CAPI on Baby Toy",
    "trials": 10,
    "steps": 1_000_000,
    "tasks": {TASK: {"env": "holler/BabyToy-v0", "evaluation": evaluation(every=100)}},
    "agents": {name: agent | OVERRIDES.get(name, {}) for name, agent in convergence.AGENTS.items()},
}


def sections(results: Results) -> list[Section]:
    """The costs and curves of learning, and the paper's claims."""
    if TASK not in results.tasks:
        return []
    table = cost_table(results, [TASK], "Baby Toy: median cost of converging")
    blocks: list[Block] = [convergence.METHOD, table]
    claims = [
        ("ManCAPI takes about 100 times CAPI's steps", "mancapi-literal", (50, inf), "steps"),
        ("the same, with stored backups", "mancapi", (50, inf), "steps"),
        ("CAPI is done long before Q-learning", "q-learning", (2, inf), "seconds"),
    ]
    rows = [
        row
        for text, slow, times, column in claims
        for row in claim(results, text, TASK, slow, "capi", times, column)
    ]
    if rows:
        blocks.append(TextTable(rows, "The paper's claims on Baby Toy", printed=True))
    return [Section("CAPI on Baby Toy", [*blocks, *curves(results, TASK)])]
