"""Deep Q-learning (Mnih et al. 2015)."""

import math
from typing import Any

from jaxtyping import Array

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.learner import LearnerState
from jaxrl_struct.agents.deep.model import Head, Outputs
from jaxrl_struct.agents.deep.off_policy import OffPolicy
from jaxrl_struct.agents.deep.policies import chosen, drawn
from jaxrl_struct.core import Rollout
from jaxrl_struct.core.small import largest


class DQN(OffPolicy):
    """Q-learning with a network, a replay buffer and a target network."""

    def check(self, env: Any, params: Any) -> None:
        super().check(env, params)
        if env.spec(params).continuous_actions:
            raise ValueError(
                f"{type(self).__name__} needs discrete actions, but {env.name}'s are continuous; "
                "use PPO"
            )

    def heads(self, actions: int) -> tuple[Head, ...]:
        return (Head("value", (actions,), unavailable=-math.inf),)

    def choose(self, noise: Array, state: Any, outputs: Outputs, running: Any, first: Any) -> Any:
        action = drawn(noise[0], ops.epsilon_greedy(outputs["value"], self.exploration(state)))
        return action, {"value": chosen(outputs["value"], action)}

    def tried(self, values: Array, batch: Rollout) -> Array:
        return chosen(values, batch.action)

    def targets(self, state: LearnerState, batch: Rollout) -> Array:
        best = largest(state.model.ahead(state.target, batch)["value"])
        return ops.td_target(batch.reward, self.discount, best, batch.terminated)
