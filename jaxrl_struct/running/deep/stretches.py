"""Compiled stretches of rollouts, for one run or for many in lanes."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_struct.running.deep.trainer import Trainer, Training, has_failed
from jaxrl_struct.running.devices import Devices, on_only_row
from jaxrl_struct.running.layouts import bytes_of
from jaxrl_struct.running.plan import joined

_STEPS, _LOG_BYTES = 2**16, 2**26
_CPU_ENVS, _SMALL_RUN, _SMALL_VIEW = 32, 2**18, 256
_RUN_ONCE = {"xla_backend_optimization_level": 1}
_RUN_OFTEN = {
    "xla_cpu_prefer_vector_width": 512,
    # A call into the CPU's library costs more than the small sums that it would also be given.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


@dataclasses.dataclass(frozen=True)
class Lanes:
    """A trainer's moves for `count` runs a device. What varies by run has a leading axis.

    An agent comes as its numbers by run and its shared arrays. A stretch has at most `longest`
    rollouts.
    """

    trainer: Trainer
    count: int
    longest: int
    devices: Devices

    @partial(jax.jit, static_argnums=0, compiler_options=_RUN_ONCE)
    def start(self, seeds: Any, agent: Any, params: Any, handle: Any, trained: Any) -> Training:
        """Return the runs at their start."""

        def one(shared: Any, seed: Any, numbers: Any, trained: Any) -> Training:
            arrays, params, handle = shared
            own = joined(numbers, arrays)
            return self.trainer.start(jax.random.key(seed), own, params, handle, trained)

        return self._mapped(one, (agent[1], params, handle), seeds, agent[0], trained)

    @partial(jax.jit, static_argnums=0, donate_argnums=1, compiler_options=_RUN_OFTEN)
    def advance(self, runs: Training, agent: Any, params: Any, rollouts: Any, episodes: Any) -> Any:
        """Take some `rollouts`, or fewer once each environment has had its number of `episodes`.

        Returns:
            The runs; and for each, how many it took, their logs, and whether it has failed.
        """

        def one(shared: Any, run: Training, numbers: Any) -> Any:
            arrays, params, rollouts, episodes = shared
            own = joined(numbers, arrays)
            iterate = partial(self.trainer.iterate, agent=own, params=params)

            def goes_on(carry: Any) -> Any:
                has_more = carry[1] < rollouts
                return (
                    has_more
                    if episodes is None
                    else has_more & (carry[0].episodes < episodes).any()
                )

            def step(carry: Any) -> Any:
                run, taken, logs = carry
                run, log = iterate(run)
                return run, taken + 1, jax.tree.map(lambda x, y: x.at[taken].set(y), logs, log)

            shapes = jax.eval_shape(iterate, run)[1]
            logs = jax.tree.map(lambda x: jnp.zeros((self.longest, *x.shape), x.dtype), shapes)
            run, taken, logs = lax.while_loop(goes_on, step, (run, jnp.int32(0), logs))
            return run, (taken, logs, has_failed(run, own))

        return self._mapped(one, (agent[1], params, rollouts, episodes), runs, agent[0])

    def _mapped(self, function: Callable[..., Any], shared: Any, *by_run: Any) -> Any:
        # Without vmap a CPU keeps its branches, its early exits and its plain matrix products.
        lift = jax.vmap if self.count > 1 else on_only_row

        def on_a_device(shared: Any, *by_run: Any) -> Any:
            return lift(partial(function, shared))(*by_run)

        return self.devices.by_rows(on_a_device, shared=(0,))(shared, *by_run)


def cpu_lanes(run: Training) -> int:
    """Return how many such runs to vmap. A CPU gains only if a step cannot pay for its dispatch."""
    envs = len(run.first)
    is_small = bytes_of(run) < _SMALL_RUN and bytes_of(run.world[0]) < _SMALL_VIEW * envs
    return max(_CPU_ENVS // envs, 1) if is_small else 1


def longest_stretch(rollout_steps: int, bytes_per_step: int) -> int:
    """Return how many rollouts' logs to hold on the device."""
    return max(1, min(_STEPS, _LOG_BYTES // bytes_per_step) // rollout_steps)
