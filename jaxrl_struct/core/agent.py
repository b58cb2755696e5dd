"""The contract of an agent."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.core.domains import REAL, Interval
from jaxrl_struct.core.fields import Settings
from jaxrl_struct.core.small import draw
from jaxrl_struct.core.spec import Spec
from jaxrl_struct.core.transition import Transition

Signals = dict[str, Array]
Noise = Any
"""A random key, or a tuple of as many uniform numbers as were declared."""


class Pupil(Settings):
    """What agents of both kinds, by step and by rollout, may say about their task."""

    def check(self, env: Any, params: Any) -> None:
        """Raise a ValueError if this agent cannot work in a task. Runs on the host."""

    def practice(self, env: Any, state: Any, learning: bool) -> Any:
        """Return the environment to play in. A curriculum wraps `env`, to set goals and starts.

        This runs under jit, before each step or rollout, so the wrapper may hold the agent's
        numbers and parts of its `state`. The state is None when only shapes are needed.
        """
        return env


class Agent(Pupil):
    """An agent is its hyperparameters; what it learns is a state that its methods pass along.

    Write `init`, `update`, and one of `policy` and `act`. Each is a pure function of one agent's
    arrays, with no batch axis.
    """

    serial_work: ClassVar[bool] = False
    """Whether a step is a long chain of scalar work, which a CPU does best across many runs."""

    wide_work: ClassVar[bool] = False
    """Whether one run's step fills a CPU's vector registers, so that runs are best taken singly."""

    smooth_likelihood: ClassVar[bool] = True
    """False if an argmax or a threshold makes the likelihood jump, so that slopes mislead."""

    def reward_domain(self) -> Interval:
        """Return the domain of the rewards that this agent can learn from, for `replay`."""
        return REAL

    def uniforms_per_step(self, spec: Spec) -> int | None:
        """Return how many uniform numbers `act` takes as its `noise`, or None for a key."""
        return 1 if type(self).act is Agent.act else None

    def init(self, key: PRNGKeyArray, spec: Spec) -> Any:
        """Return the state of an agent with no experience."""
        raise NotImplementedError(f"{type(self).__name__} must define init(key, spec)")

    def begin_episode(self, state: Any, obs: Any) -> Any:
        """Prepare for an episode: admit a context, drop a running option, do the costly work."""
        return state

    def begin_block(self, key: PRNGKeyArray, state: Any, spec: Spec) -> Any:
        """Prepare for an unrelated task set to the same learner; by default, start afresh."""
        return self.init(key, spec)

    def idle(self, state: Any) -> Any:
        """Let a missed trial's time go by; by default nothing fades."""
        return state

    def transfer(self, state: Any, spec: Spec) -> Any:
        """Carry what was learned into the task of `spec`, whose sizes or map may differ."""
        return state

    def policy(self, state: Any, obs: Any) -> Float[Array, " actions"]:
        """Return the log-probability of each action."""
        raise NotImplementedError(f"{type(self).__name__} must define policy or act")

    def act(self, noise: Noise, state: Any, obs: Any) -> tuple[Any, Array, dict[str, Any]]:
        """Return the state, an action, and extras for `update`; by default, sample `policy`."""
        uniform = noise[0] if isinstance(noise, tuple) else jax.random.uniform(noise)
        policy = self.policy(state, obs)
        return state, draw(uniform, jnp.exp(policy)), {"policy": policy}

    def update(self, state: Any, transition: Transition) -> tuple[Any, Signals]:
        """Learn from one step; return the state and whatever a user may want to record."""
        raise NotImplementedError(f"{type(self).__name__} must define update(state, transition)")
