"""Make one cell's settings ready to run. What can be refused without a trial is refused here."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from gymnasium.envs.registration import EnvSpec

import holler
from holler.experiments import names
from holler.experiments.controls import CONTROLS

Settings = dict[str, Any]


def resolve(setup: Settings) -> Settings:
    """The same settings, with objects for names and with arguments spelt as their code has them."""
    if ("steps" in setup) == ("episodes" in setup):
        raise ValueError("give one budget, as either steps or episodes")
    setup = setup | _task(setup) | _agent(setup) | {"holler": holler.__version__}
    if "record" in setup:
        setup["record"] = _function(setup["record"], "record", "agent", "env")
    if "evaluation" in setup:
        setup["evaluation"] = _evaluation(setup["evaluation"], setup["class"])
    if "metric" in setup:
        with names.at("metric"):
            setup["metric"] = _metric(setup["metric"], setup.get("episodes", math.inf))
    return setup


def _task(setup: Settings) -> Settings:
    env = names.find_env(setup["env"])
    fixed, drawn = _arguments(env, setup["env_args"]), _arguments(env, setup["per_trial"])
    if both := fixed.keys() & drawn.keys():
        raise ValueError(f"{min(both)!r} is in both args and per_trial")
    if not isinstance(env, EnvSpec):
        _check_call(env, "an environment is made as factory", [], [*fixed, *drawn])
    return {"env": env, "env_args": fixed, "per_trial": drawn}


def _agent(setup: Settings) -> Settings:
    cls = names.find_agent(setup["class"])
    supplied = ["seed", "metric"] if "metric" in setup else ["seed"]
    args = _arguments(cls, setup["args"], ["env", *supplied])
    _check_call(cls, "an agent is made as Class", ["env"], [*supplied, *args])
    return {"class": cls, "args": args}


def _evaluation(evaluation: Settings, cls: Callable[..., Any]) -> Settings:
    for key in ("until", "growth"):
        if key in evaluation and "every" not in evaluation:
            raise ValueError(
                f"evaluation.{key} needs evaluation.every, or only the end is measured"
            )
    if "function" in evaluation:
        function = _function(evaluation["function"], "evaluation.function", "agent", "env")
        return evaluation | {"function": function}
    if isinstance(evaluation.get("until"), str):
        raise ValueError("evaluation.until must be a number, or name a result of its function")
    if isinstance(cls, type) and not hasattr(cls, "predict"):
        raise ValueError(f"{cls.__name__} cannot be evaluated, because it has no predict()")
    return evaluation


def _metric(metric: Settings, episodes: float) -> Settings:
    metric = {"episodes": 1} | metric
    if metric["episodes"] >= episodes:
        raise ValueError(f"collecting {metric['episodes']} episodes leaves none for the agent")
    metric["args"] = _arguments(holler.Holler, metric["args"], ["seed"])
    if "collect" in metric:
        supplied = ["env", "seed", "episodes"]
        metric["collect"] = _arguments(holler.collect, metric["collect"], supplied)
    if control := metric.get("control"):
        if callable(control) or ":" in control:
            metric["control"] = _function(control, "control", "learner", "log")
        else:
            metric["control"] = names.known("control", control, CONTROLS)
    return metric


def _function(name: str | Callable[..., Any], key: str, *positional: str) -> Callable[..., Any]:
    function = names.find_callable(name)
    _check_call(function, f"{key} is called as function", positional)
    return function


def _check_call(
    target: Callable[..., Any],
    how: str,
    positional: Collection[str],
    keywords: Collection[str] = (),
) -> None:
    """Refuse now a call that a trial could not make, perhaps only after hours."""
    try:
        with suppress(ValueError):  # compiled, with no signature
            inspect.signature(target, follow_wrapped=False).bind(
                *positional, **dict.fromkeys(keywords)
            )
    except TypeError as error:
        call = ", ".join([*positional, *(f"{name}=..." for name in keywords)])
        raise ValueError(f"{how}({call}), which fails: {error}") from None


def _arguments(target: Any, given: Mapping[str, Any], supplied: Collection[str] = ()) -> Settings:
    """Refuse keyword arguments that `target` does not take, or that the runner supplies."""
    if taken := given.keys() & supplied:
        raise ValueError(f"argument {min(taken)!r} is set by the runner; leave it out")
    extra = []
    if isinstance(target, EnvSpec):
        target, extra = target.entry_point, ["max_episode_steps", "disable_env_checker"]
    if (keywords := _keywords(target)) is None:
        return dict(given)
    return names.respell("argument", given, [k for k in keywords + extra if k not in supplied])


def _keywords(target: Any) -> list[str] | None:
    """The keyword arguments that `target` takes, or None if it may take any."""
    # holler's own classes hand **kwargs on to their base; what others do with them is unknown.
    ours = inspect.isclass(target) and target.__module__.startswith("holler.")
    if ours and isinstance(getattr(target, "defaults", None), dict):  # a control task
        return ["render_mode", *target.defaults]
    names: list[str] = []
    for link in target.__mro__ if ours else [target]:
        try:
            parameters = inspect.signature(link).parameters.values()
        except (TypeError, ValueError):  # compiled, with no signature
            return None
        names += [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            return names
    return None
