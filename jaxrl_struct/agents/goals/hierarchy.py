"""What the tabular and the deep form of h-DQN share (Kulkarni et al. 2016).

Arrays have their goals along the first axis, and any batch axes after it.
"""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxrl_struct import ops
from jaxrl_struct.agents.goals.conditions import conditions_domain
from jaxrl_struct.core import COUNT, PROBABILITY, Scalar, optional, param, static
from jaxrl_struct.core.agent import Pupil
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.small import largest


class Hierarchy(Pupil):
    """A meta-controller Q₂(s, g) picks a goal, and a controller Q₁(s, a; g) pursues it.

    The controller learns about every goal from every step, towards 1 if s′ meets g and otherwise
    γ max Q₁(s′, ·; g). When an option ends after k steps, Q₂ moves towards its discounted reward
    plus γᵏ max Q₂(s′, ·). A goal that already holds is neither chosen nor counted in that maximum.

    Attributes:
        goals: Each a state, a list of states, or a function from an observation to True or False.
            By default every state is a goal.
        option_steps: A goal is given up after this many steps.
        adaptive: Whether the controller explores less for goals that it reaches more often, down
            to the final ε. Otherwise it explores as the meta-controller does.
        success_rate: The step size of each goal's running mean of success.
    """

    goals: Any = static(None, optional(conditions_domain))
    option_steps: int = param(50, COUNT)
    adaptive: bool = param(True, flag)
    success_rate: Scalar = param(0.02, PROBABILITY)

    def controller_epsilon(self, epsilon: Scalar, final: Scalar, success: Array) -> Array:
        """Return ε for a goal, given the meta-controller's now and in the end."""
        return jnp.minimum(epsilon, jnp.maximum(final, 1 - self.adaptive * success))


def choosable(values: Float[Array, "goals ..."], met: Bool[Array, "goals ..."]) -> Array:
    """Return Q₂(s, ·), with −∞ for the goals that are met, unless all are."""
    return jnp.where(met & largest(~met), -jnp.inf, values)


def controller_targets(best: Array, met: Array, terminated: Any, discount: Scalar) -> Array:
    """Return Q₁'s target for each goal, given its `best` value where the step led."""
    return ops.td_target(met.astype(best.dtype), discount, best, met | terminated)


def meta_target(journey: Any, values: Array, met: Array, terminated: Any) -> Array:
    """Return Q₂'s target, given its `values` where the option ended."""
    best = largest(choosable(values, met))
    return ops.td_target(journey.reward, journey.discount, best, terminated)
