"""What all our deep agents share: a network, an optimiser, and the step that acts."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.agents.deep.model import Head, Model, Outputs
from jaxrl_struct.core import (
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    Choice,
    DeepAgent,
    Interval,
    Rollout,
    Scalar,
    Signals,
    Spec,
    optional,
    param,
    rate_at,
    scheduled,
    static,
)
from jaxrl_struct.networks import MLP, network_domain

POLICY_SCALE = 0.01
_NEVER = -1e9  # a logit of −∞ would make the entropy NaN
_ROUNDING = 0.005
STEP_COUNT = Interval(0, integer=True)


def policy_head(*shape: int) -> Head:
    """Return the head of a policy, whose last axis is the actions."""
    return Head("policy", shape, POLICY_SCALE, unavailable=_NEVER)


class LearnerState(struct.PyTreeNode):
    """Weights and their optimiser's state.

    Attributes:
        steps: The environment steps learned from, which schedules follow.
        signature: What tells the network from another whose weights have the same shapes.
        target: The lagging weights of an agent that replays.
        replay: Its buffer, while it learns.
        goals: What an agent that sets its own goals knows about them.
    """

    model: Model = struct.field(pytree_node=False)
    weights: dict[str, Any]
    moments: Any
    steps: Int[Array, ""]
    signature: Array
    target: Any = None
    replay: Any = None
    goals: Any = None


class Learner(DeepAgent):
    """The base of our deep agents.

    Attributes:
        network: A flax module from a batch of observations to features, to which the agent adds
            linear heads. One with `initialize_carry` is called as a cell, (memory, observations).
        learning_rate: A number, or a schedule of the count of environment steps.
        square_decay, optimiser_epsilon: How the optimiser averages squared gradients, and what it
            adds to their root (Adam) or under it (RMSProp, Adagrad). Losses are means over a batch.
        max_gradient_norm: A longer gradient is shortened to this.
        reward_scale, reward_limit: The agent learns from rewards times the first, clipped to plus
            or minus the second. Results hold the task's own rewards.
    """

    network: Any = static(MLP((128,)), network_domain)
    discount: Scalar = param(0.99, PROBABILITY)
    learning_rate: Any = param(0.002, scheduled(NON_NEGATIVE))
    optimiser: str = static("adam", Choice("adam", "rmsprop", "centred_rmsprop", "adagrad"))
    square_decay: Scalar = param(0.999, Interval(0, 0.999999))
    optimiser_epsilon: Scalar = param(1e-5, POSITIVE)
    max_gradient_norm: Any = param(0.5, optional(POSITIVE))
    reward_scale: Scalar = param(1.0, POSITIVE)
    reward_limit: Any = param(None, optional(POSITIVE))

    def heads(self, actions: int) -> tuple[Head, ...]:
        """Return the outputs that the agent needs."""
        raise NotImplementedError

    def choose(
        self, noise: Array, state: LearnerState, outputs: Outputs, running: Array, first: Array
    ) -> tuple[Array, dict[str, Array]]:
        """Return actions and extras, given the network's outputs and the `running` options."""
        raise NotImplementedError

    def trunk(self, name: str, spec: Spec) -> Any:
        """Return the module that a head names; by default, that field."""
        return getattr(self, name)

    def uniforms_per_step(self, spec: Spec) -> int:
        return spec.num_actions if spec.continuous_actions else 1

    def init(self, key: PRNGKeyArray, spec: Spec, obs: Any) -> LearnerState:
        heads = self.heads(spec.num_actions)
        trunks = {head.trunk: self.trunk(head.trunk, spec) for head in heads}
        spreads = heads[0].shape if spec.continuous_actions else None
        model = Model(tuple(trunks.items()), heads, _sizes(spec), spreads)
        weights = model.init(key, obs)
        moments = self._scaling.init(self.optimised(weights))
        return LearnerState(model, weights, moments, jnp.int32(0), model.signature(weights, obs))

    def recognises(self, trained: LearnerState, fresh: LearnerState) -> Any:
        gaps = abs(trained.signature - fresh.signature)
        return (gaps <= _ROUNDING * fresh.signature[:, :1]).all()

    def blank_carry(self, state: LearnerState, obs: Any) -> Any:
        return state.model.blank(obs), jnp.zeros(len(jax.tree.leaves(obs)[0]), jnp.int32)

    def act(self, noise: Array, state: LearnerState, carry: Any, obs: Any, first: Array) -> Any:
        model, (memory, running) = state.model, carry
        memory = model.wiped(memory, obs, first)
        after, features = model.features(state.weights, memory, obs)
        outputs = model.outputs(state.weights, features)
        action, extras = self.choose(noise, state, outputs, running, first)
        return (after, extras.get("option", running)), action, extras | {"memory": memory}

    def optimised(self, weights: dict[str, Any]) -> dict[str, Any]:
        """Return the part of the weights that `descended` changes."""
        return weights

    def descended(
        self, state: LearnerState, loss: Callable[[Any], tuple[Array, Signals]]
    ) -> tuple[LearnerState, Signals]:
        """Take one step of the optimiser down `loss`, a function of the weights."""
        own = self.optimised(state.weights)
        slopes, reports = jax.grad(lambda x: loss(state.weights | x), has_aux=True)(own)
        if self.max_gradient_norm is not None:
            norm = jnp.sqrt(sum(jnp.vdot(x, x) for x in jax.tree.leaves(slopes)))
            slopes = optax.tree.scale(jnp.minimum(1, self.max_gradient_norm / norm), slopes)
        directions, moments = self._scaling.update(slopes, state.moments)
        moved = optax.tree.add_scale(own, -rate_at(self.learning_rate, state.steps), directions)
        frozen = state.model.frozen  # old momentum would move them without a gradient

        def settled(path: Any, old: Array, new: Array) -> Array:
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            return old if name.startswith(frozen) else new

        own = jax.tree.map_with_path(settled, own, moved)
        return state.replace(weights=state.weights | own, moments=moments), reports

    def as_felt(self, rollout: Rollout) -> Rollout:
        """Return the rollout with the rewards that are learned from."""
        reward = self.reward_scale * rollout.reward
        if self.reward_limit is not None:
            reward = jnp.clip(reward, -self.reward_limit, self.reward_limit)
        return rollout.replace(reward=reward)

    @property
    def _scaling(self) -> optax.GradientTransformation:
        decay, epsilon = self.square_decay, self.optimiser_epsilon
        if self.optimiser == "adam":
            return optax.scale_by_adam(b2=decay, eps=epsilon)
        if self.optimiser == "adagrad":
            return optax.scale_by_rss(0.0, epsilon)
        centred = self.optimiser == "centred_rmsprop"
        return (optax.scale_by_stddev if centred else optax.scale_by_rms)(decay, epsilon)


def _sizes(spec: Spec) -> Spec:
    """Return a spec without its arrays, such as a map, which a static field cannot hold."""
    return jax.tree.map(lambda _: None, spec)
