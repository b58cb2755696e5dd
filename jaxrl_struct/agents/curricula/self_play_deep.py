"""Asymmetric self-play between networks that learn by PPO."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.curricula.self_play_game import ALICE, BOB, TARGET, SelfPlayRules, View
from jaxrl_struct.agents.deep.learner import LearnerState
from jaxrl_struct.agents.deep.model import Outputs, encoded, is_recurrent
from jaxrl_struct.agents.deep.ppo import PPO
from jaxrl_struct.core import Rollout, Spec
from jaxrl_struct.networks import MLP


class Players(nn.Module):
    """A copy of a trunk for each player. The features of the one who is not acting are zero."""

    alice: Any
    bob: nn.Module
    num_states: int | None

    def __call__(self, view: View) -> Array:
        role = view.role[:, None]
        parts = [*jax.tree.leaves(view.seen), *jax.tree.leaves(view.goal)]
        parts = [
            encoded(x, self.num_states, type(self.bob) is MLP).reshape(len(x), -1) for x in parts
        ]
        x = jnp.concatenate([*parts, role == TARGET], 1)
        features = [(role != ALICE) * self.bob(x)]
        if self.alice is not None:
            features.append((role == ALICE) * self.alice(x))
        return jnp.concatenate([*features, role == ALICE], 1)


class AsymmetricSelfPlay(SelfPlayRules, PPO):
    """Asymmetric self-play with a network for each player, as a curriculum for PPO.

    `network` reads the flattened observation, goal and a bit for the target task. Self-play is
    not discounted. Alice is paid when she stops, from the return that Bob then has.
    """

    network = MLP((64, 64))
    learning_rate = 0.006
    entropy_weight = 0.03
    value_weight = 0.2

    def check(self, env: Any, params: Any) -> None:
        if is_recurrent(self.network) or is_recurrent(self.critic_network):
            raise ValueError("AsymmetricSelfPlay needs networks without memory")
        super().check(env, params)

    def trunk(self, name: str, spec: Spec) -> nn.Module:
        trunk = super().trunk(name, spec)
        return Players(trunk.clone() if self.alice == "learned" else None, trunk, spec.num_states)

    def returns(self, ahead: Outputs, rollout: Rollout) -> Array:
        r, now, after = rollout, rollout.obs, rollout.next_obs

        def earned(rewards: Array, ends: Any, trace_decay: Any) -> Array:
            discount = jnp.where(now.role == TARGET, self.discount, 1.0)
            return ops.lambda_returns(
                rewards, ahead["value"], ends, r.truncated, discount, trace_decay
            )

        cost = self.scale * (after.bob_steps - now.bob_steps)
        bob = earned(r.reward - cost, r.terminated, self.trace_decay)
        if self.alice != "learned":
            return jnp.where(now.role == ALICE, 0, bob)
        # Her values cannot see the clock, so bootstrapping would teach her never to stop.
        stops = after.role != ALICE
        alice = earned(stops * self.alice_reward(after.alice_steps, bob), stops, 1.0)
        return jnp.where(now.role == ALICE, alice, bob)

    def learn(self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout) -> Any:
        state, reports = super().learn(key, state, rollout)
        ended, last = rollout.terminated | rollout.truncated, rollout.next_obs
        games = jnp.asarray(ended & (last.role == BOB))
        return state, reports | {
            "target_episodes": jnp.sum(ended & (last.role == TARGET), dtype=float),
            "alice_steps": last.alice_steps.mean(where=games),
            "bob_steps": last.bob_steps.mean(where=games),
            "matched": last.matched.mean(where=games),
        }
