"""Trial models through sweep and replay, beside option-critic and Numba's C-TS: one core, warm."""

from collections.abc import Iterator

from benchmarks.timing import CORES, on_cores, seconds, side_by_side

COLUMNS = ("agent", "task", "agents", "first sweep, s", "ns a trial", "replay", "notes")
REPLAYED = 256
CASES = [
    *(("cts", "ThreePhaseTransfer", seeds) for seeds in (10_000, 100, 1)),
    ("cts", "SixteenContexts", 2000),
    ("generalised-cts", "TwoPhaseTransfer", 4000),
    ("corticostriatal-network", "TwoPhaseTransfer", 4000),
    ("mixture-of-experts", "RuleLearning", 4000),
    ("opal-star", "RichBandit", 10_000),
    ("opal", "ProbabilisticSelection", 10_000),
    ("rlwm", "SetSize", 10_000),
]


def rows() -> Iterator[tuple[str, ...]]:
    for agent, task, seeds in CASES:
        yield agent, task, f"{seeds:,}", *on_cores(CORES[:1], measure, agent, task, seeds).result()


def measure(name: str, task_name: str, seeds: int) -> list[str]:
    import jax

    import jaxrl_struct as jrs
    from benchmarks.baselines import cts_numba

    agent, (env, params) = jrs.agents.AGENTS[name](), jrs.make(task_name)
    trials, rooms = (
        env.num_episodes(params),
        jrs.make("FourRooms", slip="neighbour", move_goal_after=1000),
    )
    units = {}

    def ours() -> None:
        jrs.sweep(agent, env, params, seeds=seeds, episodes=trials, progress=False)

    def numba() -> None:
        cts_numba.rewards(seeds, 2.0, 7.0, 0.3, 0.12, 0)

    def option_critic() -> None:
        runs = jrs.sweep(
            jrs.agents.OptionCritic(), *rooms, seeds=1000, episodes=2000, progress=False
        )
        units[option_critic] = runs["steps"].values.sum()

    first, replayed, timed = seconds(ours), "", [ours]
    if task_name == "ThreePhaseTransfer":
        timed += [numba, option_critic] if seeds > 100 else [numba]
    times = side_by_side(*timed)
    cost, *others = (
        1e9 * t / units.get(f, seeds * trials) for f, t in zip(timed, times, strict=True)
    )
    notes = [f"{others[0] / cost:.2f}x Numba's {others[0]:.0f} ns"] if others else []
    notes += [f"{cost / step:.2f} option-critic steps of {step:.0f} ns" for step in others[1:]]
    if type(agent).policy is not jrs.Agent.policy:
        people, record = min(seeds, REPLAYED), jrs.History.signals(env, params)
        runs = jrs.sweep(agent, env, params, seeds=people, episodes=trials, record=record)
        history = jrs.History.of(runs, env, params)
        (time,) = side_by_side(lambda: jax.block_until_ready(jrs.replay(agent, history)))
        replayed = f"{1e9 * time / people / trials:.0f}"
    return [f"{first:.1f}", f"{cost:.0f}", replayed, "; ".join(notes)]
