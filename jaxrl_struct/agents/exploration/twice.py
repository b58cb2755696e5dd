"""Playing every episode twice, so that two policies can be compared on equal terms."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxrl_struct.core import Noise, Step, Wrapper


class Take(struct.PyTreeNode):
    """The task's state and key, and its observation, state and key at the pair's start."""

    inner: Any
    key: PRNGKeyArray
    start: Any
    is_second: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class Twice(Wrapper):
    """Every second episode starts as the one before it did, and has the same luck."""

    @property
    def uniforms_per_step(self) -> int:
        return 0

    def begun(self, key: PRNGKeyArray, obs: Any, inner: Any, before: Any, params: Any) -> Any:
        start, repeats = (obs, inner, key), jnp.array(False)
        if before is not None:
            repeats = ~before.is_second
            start = jax.tree.map(partial(jnp.where, repeats), before.start, start)
        return start[0], Take(start[1], start[2], start, repeats)

    def step_with(self, noise: Noise, state: Take, action: Any, params: Any) -> Step:
        key, step_key = jax.random.split(state.key)
        obs, inner, *rest = self.env.step_env(step_key, state.inner, action, params)
        return obs, state.replace(inner=inner, key=key), *rest  # type: ignore[return-value]
