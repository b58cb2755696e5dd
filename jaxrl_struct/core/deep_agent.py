"""The contract of an agent that learns from rollouts in several environments at once."""

from typing import Any

from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxrl_struct.core.agent import Pupil, Signals
from jaxrl_struct.core.domains import Interval
from jaxrl_struct.core.fields import static
from jaxrl_struct.core.spec import Spec
from jaxrl_struct.core.transition import Transition

SIZE = Interval(1, 2**20, integer=True)


class Rollout(Transition):
    """Transitions whose arrays all begin with the axes [steps, envs].

    Attributes:
        first: `obs` began an episode.
    """

    first: Bool[Array, "steps envs"] | Any = False


class DeepAgent(Pupil):
    """The runner steps `num_envs` environments `rollout_length` times, and then calls `learn`.

    Observations and actions have a leading axis of environments. The state must have a field
    `steps`, the number of steps learned from, so that further training draws new numbers.
    """

    num_envs: int = static(32, SIZE)
    rollout_length: int = static(8, SIZE)

    def steps_to_learn(self) -> int:
        """Return the fewest steps in which anything is learned."""
        return self.num_envs * self.rollout_length

    def uniforms_per_step(self, spec: Spec) -> int:
        """Return how many uniform numbers `act` takes for each environment."""
        return 1

    def init(self, key: PRNGKeyArray, spec: Spec, obs: Any) -> Any:
        """Return the state of an agent with no experience; `obs` gives shapes and types."""
        raise NotImplementedError(f"{type(self).__name__} must define init(key, spec, obs)")

    def recognises(self, trained: Any, fresh: Any) -> Any:
        """Return whether a `trained` state, shaped like a `fresh` one, is of the same network."""
        return True

    def blank_carry(self, state: Any, obs: Any) -> Any:
        """Return what `act` hands from step to step, such as a memory or the running option."""
        return None

    def act(
        self, noise: Float[Array, "uniforms envs"], state: Any, carry: Any, obs: Any, first: Array
    ) -> tuple[Any, Array, dict[str, Any]]:
        """Return the carry, the actions, and extras for `learn`; `first` marks new episodes.

        Extras that are arrays can be recorded. `option` and `chose_option`, with a field
        `num_options`, also give a sweep its diagnostics of options.
        """
        raise NotImplementedError(f"{type(self).__name__} must define act")

    def learn(self, key: PRNGKeyArray, state: Any, rollout: Rollout) -> tuple[Any, Signals]:
        """Return the new state and single numbers to report, which are NaN if it did not learn."""
        raise NotImplementedError(f"{type(self).__name__} must define learn(key, state, rollout)")

    def begin_learning(self, state: Any, rollout: Rollout) -> Any:
        """Add what only `learn` needs, such as a replay buffer; `rollout` gives shapes."""
        return state

    def end_learning(self, state: Any) -> Any:
        """Undo `begin_learning`, which leaves the state that results hold."""
        return state

    def for_evaluation(self) -> DeepAgent:
        """Return the agent that acts while learning is off."""
        return self
