"""R-max (Brafman & Tennenholtz 2002)."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.tabular import at, put, table
from jaxrl_struct.core import (
    POSITIVE,
    PROBABILITY,
    Agent,
    Interval,
    Noise,
    Scalar,
    Signals,
    Spec,
    Transition,
    optional,
    param,
    static,
)
from jaxrl_struct.core.small import larger, largest, look_up, total
from jaxrl_struct.core.staging import when

_MOST_SWEEPS = 100_000
_ENDED = -1


class Samples(struct.PyTreeNode):
    """Each pair's first visits: their count, mean reward, and next states, −1 after termination."""

    visits: Int[Array, "states actions"]
    rewards: Float[Array, "states actions"]
    successors: Int[Array, "states actions samples"]


class RMaxState(struct.PyTreeNode):
    """The model and its plan.

    Attributes:
        values: V with each number of steps left, or one row without a horizon.
        max_reward: The bound in use, which rises if a mean reward exceeds it.
        time: The steps taken in this episode.
    """

    model: Samples
    values: Float[Array, "left states"]
    max_reward: Float[Array, ""]
    time: Int[Array, ""]


class RMax(Agent):
    """Plans in a model where whatever is not yet known pays the most, and acts greedily.

    With h steps left, Qₕ(s, a) = r̄ + γ mean Vₕ₋₁(s′) over the pair's first m visits, or
    `max_reward` on every step if it has had fewer. It plans again whenever a pair becomes known.

    Attributes:
        known_after: m. One visit is enough only where the task is deterministic.
        horizon: Plan for stretches of this many steps, such as a whole episode. By default there
            is no end, and value iteration stops when no value changes by more than `tolerance`
            times `max_reward`'s size, or than `tolerance` if that is 0.
    """

    wide_work = True

    known_after: int = static(5, Interval(1, 1000, integer=True))
    max_reward: Scalar = param(1.0)
    discount: Scalar = param(0.99, PROBABILITY)
    horizon: Any = static(None, optional(Interval(1, 100_000, integer=True)))
    tolerance: Scalar = param(1e-4, POSITIVE)

    def check(self, env: Any, params: Any) -> None:
        if self.horizon is None and self.discount == 1:
            raise ValueError("with a discount of 1, RMax needs a horizon")

    def init(self, key: PRNGKeyArray, spec: Spec) -> RMaxState:
        zeros = table(self, spec, spec.num_actions)
        successors = jnp.zeros((*zeros.shape, self.known_after), jnp.int32)
        model, bound = (
            Samples(zeros.astype(jnp.int32), zeros, successors),
            jnp.asarray(self.max_reward, float),
        )
        values = jnp.zeros((self.horizon or 1, len(zeros)))
        return RMaxState(model, self.planned(model, bound, values), bound, jnp.int32(0))

    def transfer(self, state: RMaxState, spec: Spec) -> RMaxState:
        """Keep the model, and plan afresh with these settings."""
        fresh, model = self.init(jax.random.key(0), spec), state.model
        if model.successors.shape != (needed := fresh.model.successors.shape):
            raise ValueError(
                f"start has samples of shape {model.successors.shape}, but this task and "
                f"known_after need {needed}"
            )
        is_known = model.visits >= self.known_after
        bound = larger(jnp.where(is_known, model.rewards, -jnp.inf).max(), fresh.max_reward)
        return RMaxState(model, self.planned(model, bound, fresh.values), bound, fresh.time)

    def uniforms_per_step(self, spec: Spec) -> int:
        return 1

    def begin_episode(self, state: RMaxState, obs: Array) -> RMaxState:
        return state.replace(time=jnp.int32(0))

    def act(self, noise: Noise, state: RMaxState, obs: Array) -> tuple[Any, Array, Any]:
        later = len(state.values) - 1 - state.time % len(state.values)
        here = jax.tree.map(lambda x: at(x, obs), state.model)
        q = self._action_values(here, state.max_reward, state.values, later)
        action = ops.draw_epsilon_greedy(noise[0], q, 0.0)
        return state.replace(time=state.time + 1), action, {"value": largest(q)}

    def update(self, state: RMaxState, transition: Transition) -> tuple[RMaxState, Signals]:
        t, m, pair = transition, state.model, (transition.obs, transition.action)
        visits, reward = at(m.visits, *pair), at(m.rewards, *pair)
        is_new, slot = visits < self.known_after, jnp.minimum(visits, self.known_after - 1)
        reward = jnp.where(is_new, reward + (t.reward - reward) / (visits + 1), reward)
        reached = jnp.int32(jnp.where(t.terminated, _ENDED, t.next_obs))
        reached = jnp.where(is_new, reached, at(m.successors, *pair, slot))
        model = Samples(
            put(m.visits, visits + is_new, *pair),
            put(m.rewards, reward, *pair),
            put(m.successors, reached, *pair, slot),
        )
        bound, replans = larger(reward, state.max_reward), visits == self.known_after - 1
        values = when(replans, lambda values: self.planned(model, bound, values), state.values)
        state = state.replace(
            model=model, values=values, max_reward=jnp.where(replans, bound, state.max_reward)
        )
        return state, t.extras | {"known": ~is_new, "replanned": replans}

    def planned(self, model: Samples, bound: Array, values: Array) -> Float[Array, "left states"]:
        """Return the optimistic values. Without a horizon, `values` are where the search starts."""

        def backed_up(values: Array, row: Any) -> Array:
            return largest(self._action_values(model, bound, values, row), -1)

        if self.horizon is not None:
            return lax.fori_loop(
                1, self.horizon, lambda row, v: put(v, backed_up(v, row - 1), row), values
            )

        def sweep(now: Any) -> Any:
            new = backed_up(now[0], 0)[None]
            return new, abs(new - now[0]).max(), now[2] + 1

        enough = self.tolerance * jnp.where(bound == 0, 1, abs(bound))
        start = values, jnp.array(jnp.inf, values.dtype), 0
        return lax.while_loop(lambda x: (x[1] > enough) & (x[2] < _MOST_SWEEPS), sweep, start)[0]

    def _action_values(self, model: Samples, bound: Array, values: Array, row: Any) -> Array:
        """Return Q for the states in `model`, given the row of `values` that comes next."""
        ahead = look_up(values, (row, jnp.maximum(model.successors, 0)))
        ahead = total(jnp.where(model.successors == _ENDED, 0, ahead), -1) / self.known_after
        if self.horizon is None:
            steps = 1 / (1 - self.discount)
        else:
            rest = jnp.maximum(1 - self.discount, 1e-12)
            steps = -jnp.expm1((row + 1) * jnp.log1p(-rest)) / rest
        # If even the best reward is a cost, the best that can happen is to stop at once.
        unknown = larger(bound * steps, bound)
        return jnp.where(
            model.visits >= self.known_after, model.rewards + self.discount * ahead, unknown
        )
