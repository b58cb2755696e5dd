"""The delivery task of Ribas-Fernandes et al. (2011)."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.core import (
    PROBABILITY,
    Environment,
    Interval,
    Noise,
    Params,
    Signals,
    Step,
    param,
)

FIELD = 100.0
_NEAR = 1e-4


def _point_domain(name: str, value: Any) -> Any:
    point = Interval(-FIELD, FIELD, ranks=(1,))(name, value)
    if point.shape != (2,):
        raise ValueError(f"{name} must be one (x, y), not {value!r}")
    return point


class DeliveryParams(Params):
    """Where things start, as (x, y), and how the package jumps.

    Attributes:
        jump_step: On this step, counted from 0, a package not yet fetched jumps to `jump_to` with
            `jump_probability`. The truck then stands still for the step.
    """

    truck: Any = param((0.0, 0.0), _point_domain)
    package: Any = param((3.0, 4.0), _point_domain)
    house: Any = param((6.0, 0.0), _point_domain)
    jump_to: Any = param((8.0, 0.0), _point_domain)
    jump_step: int = param(0, Interval(0, integer=True))
    jump_probability: float = param(1.0, PROBABILITY)


class DeliveryState(struct.PyTreeNode):
    """Where the truck and the package are."""

    truck: Float[Array, "2"]
    package: Float[Array, "2"]
    carrying: Bool[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Delivery(Environment):
    """A truck fetches a package, which may jump, and is paid 1 for taking it to a house.

    An action is a displacement, cut to length 1. The observation has the (x, y) of the truck, the
    package and the house, and then 1 if the package is on board.
    """

    defaults = DeliveryParams()
    uniforms_per_step = 1

    @property
    def num_actions(self) -> int:
        return 2

    def action_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(-1, 1, (2,))

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(-FIELD, FIELD, (7,))

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, DeliveryState]:
        state = DeliveryState(params.truck, params.package, jnp.array(False), jnp.int32(0))
        return self.get_obs(state, params), state

    def step_with(self, noise: Noise, state: DeliveryState, action: Any, params: Any) -> Step:
        jumps = self._is_due(state, params) & (noise[0] < params.jump_probability)
        move = jnp.where(jumps, 0.0, action / jnp.maximum(jnp.hypot(*action), 1))
        truck = jnp.clip(state.truck + move, -FIELD, FIELD)
        package = jnp.where(jumps, params.jump_to, state.package)
        carrying = state.carrying | (jnp.hypot(*(package - truck)) < _NEAR)
        delivered = carrying & (jnp.hypot(*(params.house - truck)) < _NEAR)
        state = DeliveryState(truck, jnp.where(carrying, truck, package), carrying, state.time + 1)
        return self.get_obs(state, params), state, delivered.astype(float), delivered, {}

    def get_obs(self, state: DeliveryState, params: Any = None, key: Any = None) -> Array:
        return jnp.hstack([state.truck, state.package, params.house, state.carrying])

    def assess(self, state: DeliveryState, params: Any, signals: Signals) -> Signals:
        return {"jump_is_due": self._is_due(state, params)}

    def _is_due(self, state: DeliveryState, params: Any) -> Bool[Array, ""]:
        return (state.time == params.jump_step) & ~state.carrying
