"""Learners in four rooms, 2,000 episodes, against Numba's option-critic: one core, warm."""

from collections.abc import Iterator
from typing import Any

from benchmarks.timing import CORES, on_cores, seconds, side_by_side

COLUMNS = ("agent", "agents", "first sweep, s", "ns a useful step", "Numba", "ratio")
EPISODES, BASELINE_AGENTS = 2000, 100
CASES = [
    *(
        (f"option-critic, {options} options", seeds)
        for seeds in (1000, 100, 1)
        for options in (4, 8)
    ),
    *((name, 1000) for name in ("Q-learning", "SARSA", "actor-critic")),
    ("TD(λ)", 100),
    *(
        (f"{name}, {options}", 1000)
        for name in ("SMDP", "intra-option")
        for options in ("4 actions", "12 options")
    ),
]


def learners(env: Any, params: Any) -> dict[str, Any]:
    """Return the learners by name. The 12 options are the actions and eight eigenoptions."""
    from jaxrl_struct import agents, options

    twelve = options.eigenoptions(env.model(params), 8)
    return {
        "option-critic, 4 options": agents.OptionCritic(num_options=4),
        "option-critic, 8 options": agents.OptionCritic(num_options=8),
        "Q-learning": agents.QLearning(),
        "SARSA": agents.Sarsa(),
        "actor-critic": agents.ActorCritic(),
        "TD(λ)": agents.TDLambda(),
        "SMDP, 4 actions": agents.SMDPQLearning(),
        "SMDP, 12 options": agents.SMDPQLearning(options=twelve),
        "intra-option, 4 actions": agents.IntraOptionLearning(),
        "intra-option, 12 options": agents.IntraOptionLearning(options=twelve),
    }


def rows() -> Iterator[tuple[str, ...]]:
    for name, seeds in CASES:
        first, ours, *theirs = on_cores(CORES[:1], measure, name, seeds).result()
        against = [f"{theirs[0]:.0f}", f"{theirs[0] / ours:.2f}x"] if theirs else []
        yield name, f"{seeds:,}", f"{first:.1f}", f"{ours:.0f}", *against


def measure(name: str, seeds: int) -> list[float]:
    import jaxrl_struct as jrs
    from benchmarks.baselines import option_critic_numba as baseline

    task, steps = jrs.make("FourRooms", slip="neighbour", move_goal_after=1000), {}
    agent = learners(*task)[name]

    def ours() -> None:
        runs = jrs.sweep(agent, *task, seeds=seeds, episodes=EPISODES, progress=False)
        steps[ours] = runs["steps"].values.sum()

    def theirs() -> None:
        agents = min(seeds, BASELINE_AGENTS)
        steps[theirs] = baseline.steps_per_episode(agents, EPISODES, agent.num_options, 0).sum()

    first, timed = seconds(ours), [ours, theirs] if name.startswith("option-critic") else [ours]
    times = side_by_side(*timed)  # the best of these leaves out Numba's compilation
    return [first, *(1e9 * time / steps[run] for run, time in zip(timed, times, strict=True))]
