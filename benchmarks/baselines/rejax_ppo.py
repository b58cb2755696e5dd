"""rejax's PPO, as its users run it, on the environments that we run."""

from collections.abc import Callable
from typing import Any

import gymnax
import jax
import rejax


class FiveValues:
    """A gymnax 1.1 environment with the five step values that rejax 0.1.3 unpacks."""

    def __init__(self, name: str) -> None:
        self.env, self.default_params = gymnax.make(name)
        self.reset = self.env.reset
        self.action_space = self.env.action_space
        self.observation_space = self.env.observation_space

    def __deepcopy__(self, _: Any) -> FiveValues:
        return self

    def step(self, *arguments: Any) -> tuple[Any, ...]:
        obs, state, reward, terminated, truncated, info = self.env.step(*arguments)
        return obs, state, reward, terminated | truncated, info


def trainer(name: str, steps: int, **settings: Any) -> tuple[Callable[..., Any], ...]:
    """Return compiled functions of seeds: one trains, one scores 128 episodes of each state."""
    scoring = rejax.PPO.create(
        env=FiveValues(name),
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        **settings,
    )
    training = scoring.replace(eval_callback=lambda *_: ())

    @jax.jit
    def train(seeds: jax.Array) -> Any:
        keys = jax.vmap(jax.random.PRNGKey)(seeds)
        # vmap over a single seed would slow rejax down.
        return (training.train(keys[0]) if len(seeds) == 1 else jax.vmap(training.train)(keys))[0]

    def score(state: Any) -> jax.Array:
        return scoring.eval_callback(scoring, state, state.rng)[1].mean()

    return train, jax.jit(lambda state: (score if state.rng.ndim == 1 else jax.vmap(score))(state))
