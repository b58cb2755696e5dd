"""A script that plays `SchemaBreakout`, to record steps from."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.core import PROBABILITY, Agent, Scalar, Signals, Spec, Transition, param
from jaxrl_struct.envs.schema_breakout import COLUMNS, PADDLE, SOLID, VELOCITIES, SchemaBreakout


class BallFollower(Agent):
    """Moves the paddle towards the ball's next column, or at random with probability `epsilon`."""

    epsilon: Scalar = param(0.3, PROBABILITY)

    def check(self, env: Any, params: Any) -> None:
        if not isinstance(env, SchemaBreakout):
            raise ValueError(f"BallFollower plays SchemaBreakout, not {env.name}")

    def init(self, key: PRNGKeyArray, spec: Spec) -> Array:
        return jnp.zeros(())

    def policy(self, state: Any, obs: Array) -> Float[Array, " actions"]:
        columns, balls = jnp.arange(COLUMNS), obs[..., :SOLID].any(0)
        paddle = (obs[..., PADDLE].any(0) * columns).sum()
        gaps = columns[:, None] + jnp.array(VELOCITIES)[:, 1] - paddle
        wanted = jnp.arange(-1, 2) == jnp.sign((balls * gaps).sum())
        return jnp.log((1 - self.epsilon) * wanted + self.epsilon / 3)

    def update(self, state: Any, transition: Transition) -> tuple[Any, Signals]:
        return state, {}
