"""Any agent with a policy, seen as a trial agent."""

from collections.abc import Mapping
from typing import Any

import jax
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.agents import TrialAgent
from jaxrl_struct.core import Agent, Interval, Signals, Spec, Transition
from jaxrl_struct.envs import Trial, TrialSpec
from jaxrl_struct.ops.mixtures import log_softmax
from jaxrl_struct.running.contracts import returned, strongly_typed, typed_like
from jaxrl_struct.running.history import History


class Adapted(TrialAgent):
    """Holds an agent to the actions on offer, and keeps it from learning without feedback.

    Attributes:
        stimuli: If given, the agent sees the integer context × stimuli + stimulus.
    """

    inner: Any = None
    stimuli: int | None = struct.field(pytree_node=False, default=None)

    def reward_domain(self) -> Interval:
        return self.inner.reward_domain()

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> Any:
        return jax.tree.map(strongly_typed, self.inner.init(key, self._spec(spec)))

    def begin_block(self, key: PRNGKeyArray, state: Any, spec: Any) -> Any:
        return self.inner.begin_block(key, state, self._spec(spec))

    def begin_episode(self, state: Any, obs: Trial) -> Any:
        return self.inner.begin_episode(state, self._seen(obs))

    def idle(self, state: Any) -> Any:
        return self.inner.idle(state)

    def policy(self, state: Any, obs: Trial) -> Float[Array, " actions"]:
        return log_softmax(self.inner.policy(state, self._seen(obs)), obs.available)

    def learned(self, state: Any, trial: Transition) -> tuple[Any, Signals]:
        seen = self._seen(trial.obs)
        updated = self.inner.update(state, trial.replace(obs=seen, next_obs=seen))
        learned, signals = returned(updated, "update", "state", "signals")
        return typed_like(state, learned, "update"), signals

    def _spec(self, spec: TrialSpec) -> Spec:
        inputs = spec.num_contexts * spec.num_stimuli
        return spec if self.stimuli is None else Spec(spec.num_actions, inputs)

    def _seen(self, obs: Trial) -> Any:
        return obs if self.stimuli is None else obs.context * self.stimuli + obs.stimulus


def unadapted(agent: Agent) -> Agent:
    """Return the agent that holds the fields."""
    return agent.inner if isinstance(agent, Adapted) else agent


def with_fields(agent: Agent, fields: Mapping[str, Any]) -> Agent:
    """Return an agent, adapted or not, with some fields changed."""
    changed = unadapted(agent).replace(**fields)
    return agent.replace(inner=changed) if isinstance(agent, Adapted) else changed


def for_history(agent: Agent, history: History) -> Agent:
    """Return the agent in the form that can replay a flat history."""
    spec = history.spec
    if isinstance(agent, TrialAgent) or not isinstance(spec, TrialSpec):
        return agent

    def first_choice(adapted: Adapted, obs: Trial) -> Any:
        return adapted.policy(adapted.init(jax.random.key(0), spec), obs)

    obs, faults = jax.tree.map(lambda x: x[0], history.steps.obs), []
    for adapted in (Adapted(agent), Adapted(agent, spec.num_stimuli)):
        try:
            jax.eval_shape(first_choice, adapted, obs)
            return adapted
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            faults.append(str(error).partition("\n")[0])
    raise ValueError(
        f"{type(agent).__name__} takes neither a Trial nor one integer as its observation; fit it "
        f"to a jrs.History of its own task ({'; '.join(dict.fromkeys(faults))})"
    )
