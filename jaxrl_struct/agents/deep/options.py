"""Call-and-return execution of options whose parts are heads of one network."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxrl_struct.agents.deep.learner import policy_head
from jaxrl_struct.agents.deep.model import Head, Outputs
from jaxrl_struct.agents.deep.policies import chosen, drawn, policy_of
from jaxrl_struct.core import Interval

OPTION_COUNT = Interval(1, 256, integer=True)
OPTION_UNIFORMS = 2


def option_heads(options: int, actions: int, critic_trunk: str = "network") -> tuple[Head, ...]:
    """Return the heads of π(a | s, o), β(s, o) and Q(s, o)."""
    return (
        policy_head(options, actions),
        Head("termination", (options,)),
        Head("value", (options,), trunk=critic_trunk),
    )


def termination(outputs: Outputs, option: Array) -> Array:
    """Return β(s, o). A lone option has nothing to give way to, and never stops."""
    return jax.nn.sigmoid(chosen(outputs["termination"], option)) * (len(outputs["value"]) > 1)


def follow_options(
    noise: Array, outputs: Outputs, running: Array, first: Array, chances: Array
) -> tuple[Array, dict[str, Array]]:
    """Stop the running option with chance β, draw any new one by `chances`, and act in it."""
    stop = termination(outputs, running)
    chooses = first | (noise[0] < stop)
    option = jnp.where(chooses, drawn(noise[1], chances), running)
    policy = policy_of(outputs, option)
    action = policy.draw(noise[OPTION_UNIFORMS:])
    return action, {
        "option": option,
        "previous_option": running,
        "chose_option": chooses,
        "termination": jnp.where(first, 1.0, stop),
        "log_probability": policy.log_probability(action),
        "value": chosen(outputs["value"], option),
    }
