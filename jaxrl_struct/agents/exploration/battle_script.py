"""Fixed rules for choosing whom to attack in `Battle`."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.core import Agent, Choice, Noise, Signals, Spec, Transition, static
from jaxrl_struct.envs.battle import FEATURES, FIRST_ATTACK, Battle

_MOST_UNITS = 32


class BattleScript(Agent):
    """The scripted baselines of Usunier et al. (2017), which learn nothing.

    Attributes:
        rule: Each unit attacks a "random" enemy until that dies, or the "closest". Under
            "weakest_closest" all attack the weakest, and of those the closest to their centre.
    """

    rule: str = static("weakest_closest", Choice("random", "closest", "weakest_closest"))

    def check(self, env: Any, params: Any) -> None:
        if not isinstance(getattr(env, "env", env), Battle):
            raise ValueError(f"BattleScript plays only Battle, not {env.name}")

    def init(self, key: PRNGKeyArray, spec: Spec) -> Int[Array, " units"]:
        """Return each unit's target, which is none so far."""
        return jnp.full(_MOST_UNITS, -1, jnp.int32)

    def begin_episode(self, state: Array, obs: Any) -> Array:
        return jnp.full_like(state, -1)

    def uniforms_per_step(self, spec: Spec) -> int:
        return 1

    def act(self, noise: Noise, state: Array, obs: Any) -> tuple[Any, Array, dict[str, Any]]:
        unit, alive = (
            dict(zip(FEATURES, obs["objects"].T, strict=True)),
            obs["available"][FIRST_ATTACK:],
        )
        ours = len(obs["present"]) - len(alive)
        if self.rule == "random":
            actor = unit["acting"].argmax()
            keeps = (state[actor] >= 0) & alive[state[actor]]
            target = jnp.where(keeps, state[actor], ops.draw(noise[0], 1.0 * alive))
            return state.at[actor].set(target), FIRST_ATTACK + target, {}
        distances = unit["distance"][ours:]
        if self.rule == "weakest_closest":
            health = jnp.where(alive, unit["health"][ours:], jnp.inf)
            alive &= health == health.min()
            x, y = (unit[a][ours:] - unit[a][:ours].mean(where=obs["present"][:ours]) for a in "xy")
            distances = x**2 + y**2
        return state, FIRST_ATTACK + jnp.where(alive, distances, jnp.inf).argmin(), {}

    def update(self, state: Array, transition: Transition) -> tuple[Any, Signals]:
        return state, {}
