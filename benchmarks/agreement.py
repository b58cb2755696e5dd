"""How often the beam picks the exact search's cluster, given the same experience."""

from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxrl_struct as jrs
from jaxrl_struct.core import param
from jaxrl_struct.core.domains import any_arrays


class Shadowed(jrs.Agent):
    """An exact agent acts, and one with a beam learns from its steps."""

    exact: Any = param(None, any_arrays)
    beam: Any = param(None, any_arrays)

    serial_work = True

    def uniforms_per_step(self, spec: Any) -> int:
        return self.exact.uniforms_per_step(spec)

    def init(self, key: Any, spec: Any) -> Any:
        return self.exact.init(key, spec), self.beam.init(key, spec)

    def begin_episode(self, state: Any, obs: Any) -> Any:
        return self.exact.begin_episode(state[0], obs), self.beam.begin_episode(state[1], obs)

    def act(self, noise: Any, state: Any, obs: Any) -> Any:
        exact, action, extras = self.exact.act(noise, state[0], obs)
        return (exact, state[1]), action, extras

    def update(self, state: Any, transition: Any) -> Any:
        exact, beam = (each.partitions for each in state)
        agrees = [(exact.cluster(x) == beam.cluster(x)).all() for x in self.exact.partitions]
        state = self.exact.update(state[0], transition)[0], self.beam.learned(state[1], transition)
        return state, {"agrees": jnp.stack(agrees)}


def agreement(agent: Any, task: Any, seeds: int, width: int) -> np.ndarray:
    """Return the share of steps that agree in each of the agent's partitions."""
    shadowed, episodes = (
        Shadowed(agent, agent.replace(beam_width=width)),
        task[0].num_episodes(task[1]),
    )
    runs = jrs.sweep(
        shadowed, *task, seeds=seeds, episodes=episodes, record="agrees", progress=False
    )
    return runs["agrees"].mean(("seed", "time")).values
