"""Classical conditioning, as in Schultz, Dayan & Montague (1997)."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.core import (
    COUNT,
    Environment,
    Interval,
    Noise,
    Params,
    Signals,
    Step,
    param,
    static,
)


class ConditioningParams(Params):
    """A trial's timing.

    Attributes:
        last_time: A trial has the times 0 to this, and so this many steps.
        features: Feature i is 1 only at `cue_time` + i. None is active before the cue, or the cue
            would be predicted and its response would fade.
    """

    cue_time: int = param(5, Interval(0, integer=True))
    reward_time: int = param(15, COUNT)
    reward_size: float = param(1.0)
    last_time: int = param(24, COUNT)
    features: int = static(20, Interval(1, 100_000, integer=True))


class ConditioningState(struct.PyTreeNode):
    """The time within the trial."""

    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Conditioning(Environment):
    """A cue, then a reward at a fixed delay. The observation marks the time since the cue."""

    defaults = ConditioningParams()
    uniforms_per_step = 0

    @property
    def num_actions(self) -> int:
        return 1

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(1)

    def observation_space(self, params: ConditioningParams) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(0, 1, (params.features,))

    def check(self, params: ConditioningParams) -> None:
        for name in ("cue_time", "reward_time"):
            if getattr(params, name) > params.last_time:
                raise ValueError(
                    f"{name} is after last_time, {params.last_time}; lengthen the trial"
                )
        if params.last_time > params.max_steps_in_episode:
            raise ValueError("last_time is past max_steps_in_episode; raise that too")

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, ConditioningState]:
        state = ConditioningState(jnp.int32(0))
        return self.get_obs(state, params), state

    def step_with(self, noise: Noise, state: ConditioningState, action: Any, params: Any) -> Step:
        state = ConditioningState(state.time + 1)
        reward = jnp.where(state.time == params.reward_time, params.reward_size, 0.0)
        return self.get_obs(state, params), state, reward, state.time >= params.last_time, {}

    def get_obs(self, state: ConditioningState, params: Any = None, key: Any = None) -> Array:
        return (jnp.arange(params.features) == state.time - params.cue_time).astype(float)

    def assess(self, state: ConditioningState, params: Any, signals: Signals) -> Signals:
        return {"trial_time": state.time + 1}
