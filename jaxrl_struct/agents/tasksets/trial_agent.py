"""What agents for trial tasks have in common."""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxrl_struct.core import Agent, Interval, Signals, Spec, Transition
from jaxrl_struct.core.small import one_hot, pick
from jaxrl_struct.envs.trials import Trial, TrialSpec

ZERO_OR_ONE = Interval(0, 1, integer=True)


class TrialAgent(Agent):
    """An agent that sees `Trial`s. Write `blank`, `policy` and `learned`.

    A trial without feedback changes nothing, and its signals named `*_error` are 0.
    """

    needs: ClassVar[tuple[str, ...]] = ()
    """Which of context, stimulus and set_size a table of trials must have for this agent."""

    def reward_domain(self) -> Interval:
        return ZERO_OR_ONE

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> Any:
        """Return the state at the start of a block."""
        raise NotImplementedError(f"{type(self).__name__} must define blank(key, spec)")

    def learned(self, state: Any, trial: Transition) -> tuple[Any, Signals]:
        """Return the state after a trial with feedback, and signals from before the update."""
        raise NotImplementedError(f"{type(self).__name__} must define learned(state, trial)")

    def init(self, key: PRNGKeyArray, spec: Spec) -> Any:
        if not isinstance(spec, TrialSpec):
            raise ValueError(
                f"{type(self).__name__} needs a task that shows trials, such as ThreePhaseTransfer "
                'or Trials with observation="trial"'
            )
        return self.blank(key, spec)

    def update(self, state: Any, transition: Transition) -> tuple[Any, Signals]:
        learned, signals = self.learned(state, transition)
        if transition.feedback is True:
            return learned, signals
        if_shown = partial(jnp.where, transition.feedback)
        errors = {name: if_shown(x, 0) for name, x in signals.items() if name.endswith("_error")}
        return jax.tree.map(if_shown, learned, state), signals | errors


def by_input(spec: TrialSpec, value: Any) -> Array:
    """Return a table [context, stimulus, action] filled with `value`."""
    return jnp.full((spec.num_contexts, spec.num_stimuli, spec.num_actions), value, float)


def row(table: Array, obs: Trial) -> Array:
    """Return `table[context, stimulus]`."""
    return pick(pick(table, obs.context), obs.stimulus)


def chosen(table: Array, trial: Transition) -> Bool[Array, "contexts stimuli actions"]:
    """Return a mask of the table's one entry for this context, stimulus and action."""
    return one_hot((trial.obs.context, trial.obs.stimulus, trial.action), table.shape)
