"""h-DQN with networks."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.deep.dqn import DQN
from jaxrl_struct.agents.deep.learner import LearnerState
from jaxrl_struct.agents.deep.model import Head, Model, encoded, is_recurrent
from jaxrl_struct.agents.deep.policies import chosen, drawn
from jaxrl_struct.agents.deep.replay import Replay
from jaxrl_struct.agents.goals.conditions import holding, resolved
from jaxrl_struct.agents.goals.hierarchy import (
    Hierarchy,
    choosable,
    meta_target,
)
from jaxrl_struct.agents.options.option_values import Journey
from jaxrl_struct.agents.ring import Ring
from jaxrl_struct.core import Rollout, Signals, Spec, Transition, static
from jaxrl_struct.core.batching import taken
from jaxrl_struct.core.deep_agent import SIZE
from jaxrl_struct.core.small import largest
from jaxrl_struct.networks import MLP, network_domain


class TwoReplays(Replay):
    """The controller's buffer, with the finished `options` and each environment's running one."""

    options: Ring
    journeys: Journey


class _Viewing(nn.Module):
    """A trunk that is shown each one-hot state's view instead."""

    trunk: nn.Module
    view: Any
    count: int

    def __call__(self, states: Array) -> Array:
        views = jnp.where(states, jnp.array(self.view), 0).sum(1)
        return self.trunk(encoded(views, self.count, type(self.trunk) is MLP))


class HDQN(Hierarchy, DQN):
    """h-DQN: one network picks among the user's goals, and another learns to reach them.

    `network` is the controller's trunk, with a head for each goal. Each level has its own replay
    buffer and target network. `epsilon` and `exploration_steps` are the meta-controller's.
    """

    epsilon = 0.1
    target_period = 512
    controller_discount = 0.9
    meta_network: Any = static(MLP((64,)), network_domain)
    meta_replay_size: int = static(2048, SIZE)
    meta_batch_size: int = static(64, SIZE)

    @property
    def num_options(self) -> int:
        """The number of goals given, for a sweep's diagnostics."""
        return len(self.goals or ())

    def check(self, env: Any, params: Any) -> None:
        if is_recurrent(self.network) or is_recurrent(self.meta_network):
            raise ValueError("HDQN needs networks without memory")
        if self.meta_replay_size < (needed := self.num_envs * self.rollout_length):
            raise ValueError(f"meta_replay_size must be at least a rollout's {needed} steps")
        super().check(env, params)

    def init(self, key: PRNGKeyArray, spec: Spec, obs: Any) -> LearnerState:
        goals = resolved("goals", self.goals, spec.num_states)
        state = DQN.init(self.replace(goals=goals), key, spec, obs)
        return state.replace(goals=jnp.zeros(len(goals)))  # their rates of success

    def trunk(self, name: str, spec: Spec) -> Any:
        trunk, views = super().trunk(name, spec), self.num_views(spec.num_states)
        is_viewed = name == "network" and self.controller_view is not None
        return _Viewing(trunk, self.controller_view, views or 0) if is_viewed else trunk

    def heads(self, actions: int) -> tuple[Head, ...]:
        goals = len(self.goals)
        controller = Head("value", (goals, actions), unavailable=-math.inf)
        return controller, Head("meta_value", (goals,), trunk="meta_network")

    def uniforms_per_step(self, spec: Spec) -> int:
        return 2

    def blank_carry(self, state: LearnerState, obs: Any) -> Any:
        """Return the running goals, and the steps spent on them."""
        return (jnp.zeros(self.num_envs, jnp.int32),) * 2

    def act(self, noise: Array, state: LearnerState, carry: Any, obs: Any, first: Array) -> Any:
        (running, elapsed), met = carry, self._met(state.model, obs, 1)
        outputs, epsilon = _outputs(state.model, state.weights, obs), self.exploration(state)
        chooses = first | chosen(met, running).astype(bool) | (elapsed >= self.option_steps)
        chances = ops.epsilon_greedy(choosable(outputs["meta_value"], met), epsilon)
        option = jnp.where(chooses, drawn(noise[0], chances), running)
        values = chosen(outputs["value"], option)
        epsilon = self.controller_epsilon(epsilon, self.epsilon, state.goals[option])
        action, elapsed = (
            drawn(noise[1], ops.epsilon_greedy(values, epsilon)),
            ~chooses * elapsed + 1,
        )
        extras = {"option": option, "chose_option": chooses, "elapsed": elapsed}
        return (option, elapsed), action, extras

    def tried(self, values: Array, batch: Rollout) -> Array:
        return super().tried(values.swapaxes(0, 1), batch)

    def targets(self, state: LearnerState, batch: Rollout) -> Array:
        best = largest(state.model.ahead(state.target, batch)["value"], 1)
        met = jnp.moveaxis(batch.extras["met"], -1, 0)
        return self.controller_targets(best, met, batch.terminated)

    def replayable(self, state: LearnerState, rollout: Rollout) -> Rollout:
        met = self._met(state.model, rollout.next_obs, 2)
        return rollout.replace(extras={"met": jnp.moveaxis(met, 0, -1)})

    def begin_learning(self, state: LearnerState, rollout: Rollout) -> LearnerState:
        state = super().begin_learning(state, rollout)
        r = jax.tree.map(lambda x: jnp.zeros(x.shape[1:], x.dtype), rollout)
        journeys = Journey(r.obs, r.reward, r.reward)
        like = jax.tree.map(lambda x: x[0], _finished(journeys, r))
        options = Ring.empty(like, self.meta_replay_size)
        return state.replace(
            replay=TwoReplays(**vars(state.replay), options=options, journeys=journeys)
        )

    def learn(self, key: PRNGKeyArray, state: LearnerState, rollout: Rollout) -> Any:
        r, replay = self.as_felt(rollout), state.replay
        option, met = r.extras["option"], self._met(state.model, r.next_obs, 2)
        reached = chosen(met, option).astype(bool)
        ends = reached | (r.extras["elapsed"] >= self.option_steps) | r.terminated | r.truncated

        def travel(journeys: Journey, step: Transition) -> tuple[Journey, Any]:
            journeys = jax.vmap(Journey.extended, (0, 0, None))(journeys, step, self.discount)
            return journeys, _finished(journeys, step)

        journeys, rows = lax.scan(travel, replay.journeys, r)
        rows = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), rows)
        replay = replay.replace(
            options=replay.options.with_rows(rows, ends.ravel()), journeys=journeys
        )
        tried = ends & (option == jnp.arange(len(met))[:, None, None])
        tries, wins = tried.sum((1, 2)), (tried & reached).sum((1, 2))
        weight = 1 - (1 - self.success_rate) ** tries
        success = state.goals + weight * (wins / jnp.maximum(tries, 1) - state.goals)
        state, reports = super().learn(key, state.replace(replay=replay, goals=success), rollout)
        return state, reports | {"goal_success": wins.sum() / tries.sum()}

    def replayed(self, key: PRNGKeyArray, state: LearnerState, replay: Any) -> Any:
        keys, model, options = jax.random.split(key), state.model, replay.options
        controller_loss = super().replayed(keys[0], state, replay)
        slots = options.slots(jax.random.uniform(keys[1], (self.meta_batch_size,)))
        journey, goal, end, terminated = taken(options.rows, slots)
        ahead = _outputs(model, state.target, end)["meta_value"]
        targets = meta_target(journey, ahead, self._met(model, end, 1), terminated)

        def loss(weights: Any) -> tuple[Array, Signals]:
            values = chosen(_outputs(model, weights, journey.origin)["meta_value"], goal)
            both = (
                controller_loss(weights)[0]
                + (options.added > 0) * self.error_losses(values, targets).mean()
            )
            return both, {"value_loss": both}

        return loss

    def _met(self, model: Model, obs: Any, axes: int) -> Array:
        """Return [goals, ...] for observations with so many batch `axes`."""
        test = partial(holding, resolved("goals", self.goals, model.spec.num_states))
        for _ in range(axes):
            test = jax.vmap(test, out_axes=1)
        return test(obs)


def _outputs(model: Model, weights: Any, obs: Any) -> Any:
    return model.outputs(weights, model.features(weights, {}, obs)[1])


def _finished(journey: Journey, t: Transition) -> tuple[Any, ...]:
    return journey, t.extras["option"], t.next_obs, t.terminated
