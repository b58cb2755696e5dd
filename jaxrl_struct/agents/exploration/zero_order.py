"""Zero-order episodic exploration (Usunier, Synnaeve, Lin & Chintala 2017)."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.learner import Learner, LearnerState
from jaxrl_struct.agents.deep.model import AVAILABLE, Head, Model, is_recurrent
from jaxrl_struct.agents.deep.policies import drawn
from jaxrl_struct.agents.exploration.twice import Twice
from jaxrl_struct.core import NON_NEGATIVE, Rollout, Scalar, Signals, Spec, param, static
from jaxrl_struct.core.batching import in_any_lane, where_rows
from jaxrl_struct.core.domains import flag

_FIRST_SCORES = 0.001


class ZeroOrder(Learner):
    """Explores by perturbing its last layer once an episode, and is greedy in between.

    It plays argmaxₐ ⟨w + δu, Ψ(s, a)⟩, with u on the unit sphere, and then the same episode with
    −u. Let n be a step's return, less the pair's mean. Adagrad ascends, averaged over each
    episode's steps, n u for w, and n u sign(w) sign(Ψ) backpropagated through Ψ. If the observation
    has a `team_size`, returns are divided by it. Only pairs within one rollout are learned from.

    Attributes:
        perturbation: δ. It is 0 while learning is off.
        redraw: Draw u at every step, as a control.
    """

    num_envs = 1
    rollout_length = 2048
    optimiser = "adagrad"
    learning_rate = 0.005
    optimiser_epsilon = 1e-10
    max_gradient_norm = None
    discount = 1.0
    perturbation: Scalar = param(0.03, NON_NEGATIVE)
    redraw: bool = static(False, flag)

    def check(self, env: Any, params: Any) -> None:
        if env.spec(params).continuous_actions:
            raise ValueError(f"ZeroOrder needs discrete actions, but {env.name}'s are continuous")
        if is_recurrent(self.network):
            raise ValueError("ZeroOrder needs a network without memory")
        # At three limits, a third of the longest pairs lie within a rollout.
        if self.rollout_length < 3 * (limit := int(params.max_steps_in_episode)):
            raise ValueError(
                f"rollout_length is {self.rollout_length}, but must hold whole pairs of episodes; "
                f"raise it to {4 * limit}, or lower max_steps_in_episode"
            )

    def practice(self, env: Any, state: Any, learning: bool) -> Any:
        return Twice(env) if learning else env

    def for_evaluation(self) -> ZeroOrder:
        return self.replace(perturbation=0 * self.perturbation)

    def heads(self, actions: int) -> tuple[Head, ...]:
        return (Head("score", (actions,), _FIRST_SCORES, unavailable=-math.inf),)

    def uniforms_per_step(self, spec: Spec) -> int:
        return 2

    def blank_carry(self, state: LearnerState, obs: Any) -> Any:
        """Return each environment's u, and whether its episode is the second of a pair."""
        shape = self.num_envs, *state.weights["score"]["kernel"].shape
        return jnp.zeros(shape), jnp.ones(self.num_envs, bool)

    def act(self, noise: Array, state: LearnerState, carry: Any, obs: Any, first: Array) -> Any:
        direction, is_second = carry[0], carry[1] ^ first

        def turned() -> Array:
            fresh = jax.vmap(_on_sphere, (0, None))(noise[1], direction.shape[1:])
            if self.redraw:
                return fresh
            return where_rows(first, where_rows(is_second, -direction, fresh), direction)

        direction = lax.cond(in_any_lane(first.any()) | self.redraw, turned, lambda: direction)
        features = state.model.features(state.weights, {}, obs)[1]
        weights = state.weights["score"]["kernel"] + self.perturbation * direction
        psi = features["network"].reshape(len(first), -1, weights.shape[-1])
        scores = jnp.where(features.get(AVAILABLE, True), (weights * psi).sum(-1), -jnp.inf)
        action = drawn(noise[0], ops.epsilon_greedy(scores.T, 0.0))
        return (direction, is_second), action, {"direction": direction, "is_second": is_second}

    def learn(self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout) -> Any:
        credit, pairs = self.credits(self.as_felt(rollout))
        obs, action, direction, credit = jax.tree.map(
            lambda x: x.reshape(-1, *x.shape[2:]),
            (rollout.obs, rollout.action, rollout.extras["direction"], credit),
        )
        push = credit[:, None, None] * direction

        def loss(weights: Any) -> tuple[Array, Signals]:
            psi, w = _features_of(state.model, weights, obs, action), weights["score"]["kernel"]
            row = action % len(w)  # a trunk that tells actions apart has one row for all
            slope = push[jnp.arange(len(row)), row] * jnp.sign(w)[row] * jnp.sign(psi)
            gain = jnp.vdot(push.sum(0), w) + jnp.vdot(lax.stop_gradient(slope), psi)
            return -gain / jnp.maximum(pairs, 1), {"pairs": pairs.astype(float)}

        state, reports = self.descended(state, loss)
        return state.replace(steps=state.steps + rollout.reward.size), reports

    def credits(self, rollout: Rollout) -> tuple[Float[Array, "steps envs"], Array]:
        """Return each step's n over its episode's length, and the number of whole pairs."""
        r, is_second = rollout, rollout.extras["is_second"]
        ended, (steps, envs) = jnp.asarray(r.terminated | r.truncated), r.reward.shape
        returns = ops.lambda_returns(
            r.reward, jnp.zeros_like(r.reward), ended, False, self.discount, 1.0
        )
        if isinstance(r.obs, Mapping) and "team_size" in r.obs:
            returns /= jnp.maximum(r.obs["team_size"], 1)
        begins = r.first & ~is_second
        pair = jnp.cumsum(begins, 0) + (steps + 1) * jnp.arange(envs)

        def summed(values: Array, groups: Array) -> Array:
            return jnp.zeros(2 * (steps + 1) * envs).at[groups].add(values)[groups]

        share = 1 / summed(jnp.ones_like(returns), 2 * pair + is_second)
        is_whole = summed(1.0 * begins + (ended & is_second), pair) == 2
        mean = summed(share * returns, pair) / 2
        return jnp.where(is_whole, share * (returns - mean), 0), (is_whole & begins).sum()


def _on_sphere(uniform: Array, shape: tuple[int, ...]) -> Array:
    key = jax.random.key(lax.bitcast_convert_type(uniform.astype(jnp.float32), jnp.uint32))
    normal = jax.random.normal(key, shape)
    return normal / jnp.linalg.norm(normal)


def _features_of(
    model: Model, weights: Any, obs: Any, action: Array
) -> Float[Array, "steps width"]:
    """Return Ψ(s, a) of the actions taken."""
    trunk: Any = dict(model.trunks)["network"]
    if hasattr(trunk, "narrowed"):  # which spares the work for all other actions
        obs = trunk.narrowed(obs, action)
    width = weights["score"]["kernel"].shape[1]
    psi = model.features(weights, {}, obs)[1]["network"].reshape(len(action), -1, width)
    return psi[jnp.arange(len(psi)), action % psi.shape[1]]
