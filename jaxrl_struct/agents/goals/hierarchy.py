"""What the tabular and the deep form of h-DQN share (Kulkarni et al. 2016).

Arrays have their goals along the first axis, and any batch axes after it.
"""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxrl_struct import ops
from jaxrl_struct.agents.goals.conditions import conditions_domain
from jaxrl_struct.core import COUNT, PROBABILITY, Interval, Scalar, optional, param, static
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
        controller_view: For numbered states, a number for each. The controller cannot tell apart
            those with the same number, and so reuses its skills among them.
        controller_discount: γ for Q₁; `discount` is that for Q₂.
        option_steps: A goal is given up after this many steps.
        adaptive: Whether the controller explores less for goals that it reaches more often, down
            to the final ε. Otherwise it explores as the meta-controller does.
        success_rate: The step size of each goal's running mean of success.
    """

    goals: Any = static(None, optional(conditions_domain))
    controller_view: Any = static(None, optional(Interval(0, integer=True, ranks=(1,))))
    controller_discount: Scalar = param(0.99, PROBABILITY)
    option_steps: int = param(50, COUNT)
    adaptive: bool = param(True, flag)
    success_rate: Scalar = param(0.02, PROBABILITY)

    def num_views(self, num_states: int | None) -> int | None:
        """Return how many states the controller tells apart, if they are numbered."""
        if (view := self.controller_view) is None:
            return num_states
        if len(view) != num_states or max(view) >= len(view):
            raise ValueError(
                "controller_view needs a task with numbered states, and a number for each that is "
                f"below their count; this task has {num_states or 'no'} such states"
            )
        return max(view) + 1

    def controller_targets(self, best: Array, met: Array, terminated: Any) -> Array:
        """Return Q₁'s target for each goal, given its `best` value where the step led."""
        reward = met.astype(best.dtype)
        return ops.td_target(reward, self.controller_discount, best, met | terminated)

    def controller_epsilon(self, epsilon: Scalar, final: Scalar, success: Array) -> Array:
        """Return ε for a goal, given the meta-controller's now and in the end."""
        return jnp.minimum(epsilon, jnp.maximum(final, 1 - self.adaptive * success))


def choosable(values: Float[Array, "goals ..."], met: Bool[Array, "goals ..."]) -> Array:
    """Return Q₂(s, ·), with −∞ for the goals that are met, unless all are."""
    return jnp.where(met & largest(~met), -jnp.inf, values)


def meta_target(journey: Any, values: Array, met: Array, terminated: Any) -> Array:
    """Return Q₂'s target, given its `values` where the option ended."""
    best = largest(choosable(values, met))
    return ops.td_target(journey.reward, journey.discount, best, terminated)
