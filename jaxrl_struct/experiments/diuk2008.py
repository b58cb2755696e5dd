"""DOORmax learns Taxi in a few hundred steps (Diuk, Cohen & Littman 2008)."""

from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from flax import struct
from jax import lax
from jaxtyping import Array
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import DOORmax, FactoredRMax, QLearning, RMax
from jaxrl_struct.agents.objects.attribute_models import ENDED, UNKNOWN, AttributeModel
from jaxrl_struct.core import Agent, checked, param, static
from jaxrl_struct.core.staging import when
from jaxrl_struct.envs import make
from jaxrl_struct.envs.taxi import Taxi, TaxiParams, TaxiState
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Claim, Report, at_most, matches
from jaxrl_struct.experiments.stacking import stacked
from jaxrl_struct.running import sweep

PAPER = "Diuk et al. 2008"
PROBES = (
    *(((2, 2), "Y", depot) for depot in "RGB"),
    *(((2, 2), "R", "B"), ((0, 4), "Y", "R"), ((0, 3), "B", "G")),
)
OPTIMA = {5: (11, 7, 8, 8, 11, 8), 10: (4, -1, 1, -3, 8, 0)}
DISCOUNT, TOP = 0.95, 20.0
# The agent, the steps that it is given, and the published steps to an optimal policy.
CASES: dict[str, tuple[Agent, int, int]] = {
    "DOORmax": (DOORmax(), 2000, 529),
    "factored R-max": (FactoredRMax(), 3000, 1676),
    "R-max": (RMax(known_after=1, max_reward=TOP, discount=DISCOUNT), 6000, 4151),
    "optimistic Q": (
        QLearning(learning_rate=1, discount=DISCOUNT, epsilon=0, initial_value=TOP),
        100_000,
        29_350,
    ),
    "Q-learning": (QLearning(learning_rate=0.1, discount=DISCOUNT, epsilon=0.6), 600_000, 106_859),
}
LARGE, LARGE_PUBLISHED = "DOORmax, 10 × 10", 821


class Progress(struct.PyTreeNode):
    """`needed` counts steps until the probes are `solved`, and `wrong` false predictions."""

    inner: Any
    needed: Array
    solved: Array
    wrong: Array


class Probed(Agent):
    """An agent whose greedy policy is tried on the probes between episodes, without learning."""

    wide_work = True

    agent: Any = param(None, lambda _, agent: checked(agent))
    size: int = static(5)

    def uniforms_per_step(self, spec: Any) -> int:
        return 1

    def init(self, key: Array, spec: Any) -> Progress:
        return Progress(self.agent.init(key, spec), jnp.int32(0), jnp.array(False), jnp.int32(0))

    def act(self, noise: Any, state: Progress, obs: Array) -> Any:
        inner, action, extras = self.agent.act(noise, state.inner, obs)
        return state.replace(inner=inner), action, extras

    def update(self, state: Progress, transition: Any) -> Any:
        inner, wrong = self.agent.update(state.inner, transition)[0], state.wrong
        return Progress(inner, state.needed + ~state.solved, state.solved, wrong), {}

    def begin_episode(self, state: Progress, obs: Array) -> Progress:
        env, params, wrong = Taxi(), TaxiParams(size=self.size), state.wrong
        is_q = isinstance(self.agent, QLearning)
        greedy = self.agent.replace(epsilon=0.0) if is_q else self.agent

        def is_optimal(probe: Any) -> Array:
            def step(_: int, now: Any) -> Any:
                number, earned, done = now
                action = greedy.act((jnp.zeros(()),), state.inner, number)[1]
                number, _, reward, ends, _ = env.step_with((), TaxiState(number, 0), action, params)  # type: ignore
                return number, earned + ~done * reward, done | ends

            start = probe[0], jnp.zeros(()), jnp.array(False)
            return (
                lax.fori_loop(0, int(TOP) + 1 - min(OPTIMA[self.size]), step, start)[1] == probe[1]
            )

        starts = jnp.array([env.number_of(params, *probe) for probe in PROBES], jnp.int32)
        probes = starts, jnp.array(OPTIMA[self.size], float)
        solved = when(~state.solved, lambda _: lax.map(is_optimal, probes).all(), state.solved)
        if isinstance(self.agent, AttributeModel):
            tables, guesses = env.tables(params), state.inner.predictions
            truth = np.where(tables.delivers, ENDED, tables.successors).T
            wrong += ((guesses != UNKNOWN) & (guesses != truth)).sum(dtype=jnp.int32)
        return Progress(self.agent.begin_episode(state.inner, obs), state.needed, solved, wrong)


def steps_needed(agent: Agent, size: int, seeds: int, steps: int) -> xr.Dataset:
    """Return, by seed, the steps `needed`, whether that was enough, and the false predictions."""
    probed, task = Probed(agent=agent, size=size), make("Taxi", size=size)
    runs = sweep(probed, *task, seeds=seeds, steps=steps, final_states=True, progress=False)
    return xr.Dataset({name: runs[f"state.{name}"] for name in ("needed", "solved", "wrong")})


def run(quick: bool = False) -> Report:
    """DOORmax learns Taxi in fewer steps than R-max and Q-learning (Diuk et al. 2008)."""
    cases = {name: (agent, 5, steps) for name, (agent, steps, _) in CASES.items()}
    cases[LARGE] = DOORmax(), 10, 3000

    def measured(name: str) -> xr.Dataset:
        agent, size, steps = cases[name]
        return steps_needed(agent, size, *((2, 200) if quick else (100, steps)))

    found = each_at_once(measured, cases)
    runs = stacked(found, "agent")
    mean = {name: float(each["needed"].mean()) for name, each in found.items()}
    published = {name: case[2] for name, case in CASES.items()} | {LARGE: LARGE_PUBLISHED}
    in_order = sum(mean[a] < mean[b] for a, b in pairwise(CASES))
    doormax = mean["DOORmax"]
    claims = [
        Claim("DOORmax's steps, from 300 to 650", PAPER, 529, doormax, 300 <= doormax <= 650),
        matches("R-max's steps, within 15%", PAPER, 4151, mean["R-max"], 0.15 * 4151),
        matches("neighbours in the published order", PAPER, len(CASES) - 1, in_order),
        at_most("DOORmax's steps on 10 × 10 over 5 × 5", TARGET, 3, mean[LARGE] / doormax),
        matches("wrong predictions, in any state", TARGET, 0, runs["wrong"].sum()),
        matches("share of runs that became optimal", TARGET, 1, runs["solved"].mean()),
    ]
    figure = Figure(figsize=(10, 4), layout="constrained")
    ax = plots.distributions(
        {x: y["needed"] for x, y in found.items()}, published, figure.subplots()
    )
    ax.set(yscale="log", ylabel="steps until the six probes are optimal", title="Taxi")
    return Report(claims, {"taxi": figure}, {"taxi": runs})
