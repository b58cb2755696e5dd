"""What a seed draws for its task."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxrl_struct.running.arguments import checked_task, require_consistent
from jaxrl_struct.running.plan import read_seeds
from jaxrl_struct.running.run import Dynamics


def first_states(env: Any, params: Any = None, *, seeds: int | Sequence[int]) -> Any:
    """Return the environment's state, hidden parts too, as each of a sweep's seeds starts it.

    Every array has a leading axis over the seeds.
    """
    env, params = checked_task(env, params)
    require_consistent(None, env, params)
    return jax.device_get(_first_states(Dynamics(env), np.uint32(read_seeds(seeds)), params))


@partial(jax.jit, static_argnums=0)
def _first_states(dynamics: Dynamics, seeds: Any, params: Any) -> Any:
    return jax.lax.map(lambda seed: dynamics.reset(jax.random.key(seed), params)[1], seeds)
