"""Agents with goals, curricula or directed exploration: one core, warm, against option-critic."""

from collections.abc import Iterator
from typing import Any

from benchmarks.timing import CORES, on_cores, seconds, side_by_side

COLUMNS = ("agent", "task", "agents", "first sweep, s", "ns a step", "of option-critic's")
TABULAR = {
    "replay-q-learning": "KeyDoor",
    "tabular-h-dqn": "KeyDoor",
    "intrinsic-skills": "Playroom",
    "tabular-self-play": "Hallway",
    "r-max": "CombinationLock",
}
OTHERS = {
    "h-dqn": ("KeyDoor", 262_144),
    "asymmetric-self-play": ("LightKey", 131_072),
    "goal-conditioned": ("PointSpiral", 262_144),
    "goal-gan": ("PointSpiral", 262_144),
    "rejection-sampling": ("PointSpiral", 262_144),
    "zero-order": ("Battle", 32_768),
    "battle-script": ("Battle", 131_072),
}
TABULAR_STEPS = 100_000
TABULAR_SEEDS = (4, 128)


def rows() -> Iterator[tuple[str, ...]]:
    cases = [(*case, seeds, TABULAR_STEPS) for case in TABULAR.items() for seeds in TABULAR_SEEDS]
    for name, task, seeds, steps in cases + [(x, y[0], 1, y[1]) for x, y in OTHERS.items()]:
        first, ours, *theirs = on_cores(CORES[:1], measure, name, task, seeds, steps).result()
        against = [f"{ours / time:.2f}x" for time in theirs]
        yield name, task, f"{seeds:,}", f"{first:.1f}", f"{ours:,.0f}", *against


def settings(name: str, env: Any) -> dict[str, Any]:
    """Return what an agent's experiment gives it."""
    import jaxrl_struct as jrs

    if name.endswith("h-dqn"):
        return {"goals": env.landmarks, "controller_view": env.cells}
    if name == "intrinsic-skills":
        return {"events": env.events}
    if name == "tabular-self-play":
        return {"self_play_share": 1.0}
    if name == "r-max":
        return {"known_after": 1, "horizon": 200, "discount": 1.0}
    if name == "zero-order":
        return {"network": jrs.networks.CommandNetwork(), "num_envs": 2, "rollout_length": 1024}
    return {}


def measure(name: str, task: str, seeds: int, steps: int) -> list[float]:
    """Return the first sweep's seconds, and the nanoseconds of a step, also of option-critic's."""
    from functools import partial

    import jaxrl_struct as jrs

    env, params = jrs.make(task)
    sweep = partial(jrs.sweep, env=env, params=params, seeds=seeds, steps=steps, progress=False)
    timed = [partial(sweep, jrs.agents.AGENTS[name](**settings(name, env)))]
    first = seconds(timed[0])
    if name in TABULAR:
        timed.append(partial(sweep, jrs.agents.OptionCritic()))
    return [first, *(1e9 * time / (seeds * steps) for time in side_by_side(*timed))]
