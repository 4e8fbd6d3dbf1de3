"""holler train"""

import re
from pathlib import Path
from typing import Any

import click

from holler.cli.common import RESULTS, out_option, show, whole_option
from holler.cli.reading import read, reading_options


@click.command()
@click.argument("env_id")
@whole_option("--steps", 0, "Steps to learn from.", 3000)
@click.option(
    "--agent",
    default="Agent",
    show_default=True,
    metavar="NAME",
    help="One of holler's agents, or module:Class.",
)
@whole_option("--seed", 0, "The same seed gives the same agent.", 0)
@whole_option(
    "--eval-episodes",
    0,
    "Greedy episodes to score.  [default: 100; on your own env, those that fit in --steps]",
)
@whole_option(
    "--random-episodes",
    0,
    "Episodes of a random policy, for scale.  [default: up to 20; on your own env, 0]",
)
@out_option()
@click.option(
    "--log",
    type=click.Path(path_type=Path),
    metavar="FILE",
    multiple=True,
    help="Learn from this file, folder or pattern first; with --steps 0, from it alone.",
)
@reading_options
def train(
    env_id: str,
    steps: int,
    agent: str,
    seed: int,
    eval_episodes: int | None,
    random_episodes: int | None,
    out: Path | None,
    log: tuple[Path, ...],
    **reading: Any,
) -> None:
    """Train one agent, score it, save it and draw what it learned.

    ENV_ID is a Gymnasium id such as MountainCar-v0, or module:EnvId for one that a module in the
    current folder registers. An environment that is not a known simulator is treated as hardware.
    The options from --action on say how to read the --log.
    """
    from holler.cli.training import train

    if not log and (given := [name.replace("_", "-") for name, value in reading.items() if value]):
        raise click.UsageError(f"--{given[0]} says how to read a log, so it needs --log")
    out = out or RESULTS / re.sub(r"[^\w-]+", "-", env_id)
    logged = read(log, **reading) if log else None
    show(train(env_id, agent, steps, seed, out, logged, eval_episodes, random_episodes), out)
