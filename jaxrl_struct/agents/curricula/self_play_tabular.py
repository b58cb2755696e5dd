"""Asymmetric self-play between softmax tables that learn by REINFORCE."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.agents.curricula.self_play_game import ALICE, BOB, TARGET, SelfPlayRules, View
from jaxrl_struct.agents.tabular import at, put, table
from jaxrl_struct.core import (
    COUNT,
    NON_NEGATIVE,
    PROBABILITY,
    Agent,
    Noise,
    Scalar,
    Signals,
    Transition,
    param,
    static,
)
from jaxrl_struct.core.staging import when


class SelfPlayState(struct.PyTreeNode):
    """The players' policies, and the episode so far.

    Attributes:
        preferences: Alice's and then Bob's, by state and goal. A last goal stands for the target
            task where that shows none. Bob's are −∞ for a stop that is Alice's alone.
        slopes: The gradient, summed over the batch so far.
        baselines, returns: For Alice, Bob and the target task: running means, and this episode's.
        trail: Each of its steps' role, state, goal and action.
    """

    preferences: Float[Array, "2 states goals actions"]
    slopes: Float[Array, "2 states goals actions"]
    baselines: Float[Array, "3"]
    visits: Float[Array, " states"]
    trail: Int[Array, "steps 4"]
    trail_length: Int[Array, ""]
    returns: Float[Array, "3"]
    episodes: Int[Array, ""]


class TabularSelfPlay(SelfPlayRules, Agent):
    """Asymmetric self-play with tables, and REINFORCE with a running mean as its baseline.

    After each batch, θ += α Σ (R − b) (onehot(a) − π), summed over its steps, where R is the
    player's return in that episode. With `self_play_share=0` this is plain REINFORCE.

    Self-play helps with the target task only if that is an `AnnouncedGoal`. Any other has rows of
    Bob's table to itself.

    Attributes:
        visit_bonus: In the target task, each step also earns this over √N, where N counts the
            visits to the state that it reached.
        longest_episode: At least the task's time limit, and `game_steps`.
    """

    wide_work = True

    scale = 0.033
    turn_steps = 30
    game_steps = 60
    learning_rate: Scalar = param(0.1, NON_NEGATIVE)
    batch_episodes: int = param(16, COUNT)
    baseline_rate: Scalar = param(0.01, PROBABILITY)
    visit_bonus: Scalar = param(0.0, NON_NEGATIVE)
    longest_episode: int = static(1000, COUNT)

    def check(self, env: Any, params: Any) -> None:
        super().check(env, params)
        if self.longest_episode < (needed := max(params.max_steps_in_episode, self.game_steps)):
            raise ValueError(
                f"an episode can take {needed} steps; raise longest_episode to that, or lower "
                "max_steps_in_episode and game_steps"
            )

    def init(self, key: PRNGKeyArray, spec: Any) -> SelfPlayState:
        visits, zero, by_role = table(self, spec), jnp.int32(0), jnp.zeros(3)
        zeros = jnp.zeros((2, len(visits), len(visits) + (not spec.shows_goal), spec.num_actions))
        trail = jnp.zeros((self.longest_episode, 4), jnp.int32)
        preferences = zeros if spec.shows_goal else zeros.at[BOB, ..., -1].set(-jnp.inf)
        return SelfPlayState(preferences, zeros, by_role, visits, trail, zero, by_role, zero)

    def uniforms_per_step(self, spec: Any) -> int:
        return 1

    def act(self, noise: Noise, state: SelfPlayState, obs: View) -> tuple[Any, Array, Any]:
        row = at(state.preferences, _player(obs.role), obs.seen, _goal(state, obs))
        return state, ops.draw(noise[0], ops.softmax(row)), {}

    def update(self, state: SelfPlayState, transition: Transition) -> tuple[Any, Signals]:
        t, now, after = transition, transition.obs, transition.next_obs
        visits = at(state.visits, after.seen) + 1
        earned = state.returns[TARGET] + t.reward + self.visit_bonus * lax.rsqrt(visits)
        bob = -self.scale * after.bob_steps
        step = jnp.stack([now.role, now.seen, _goal(state, now), t.action], dtype=jnp.int32)
        learned = state.replace(
            visits=put(state.visits, visits, after.seen),
            trail=put(state.trail, step, state.trail_length),
            trail_length=state.trail_length + 1,
            returns=jnp.stack([self.alice_reward(after.alice_steps, bob), bob, earned]),
        )
        learned = when(t.terminated | t.truncated, self._credited, learned)
        scores = {"alice_steps": after.alice_steps, "bob_steps": after.bob_steps}
        return learned, scores | {"matched": after.matched, "place": now.seen, "goal": now.goal}

    def begin_episode(self, state: SelfPlayState, obs: View) -> SelfPlayState:
        return state.replace(trail_length=jnp.int32(0), returns=jnp.zeros_like(state.returns))

    def _credited(self, state: SelfPlayState) -> SelfPlayState:
        """Return the state after learning from the episode that has ended."""
        advantages = state.returns - state.baselines

        def credit(step: Array, slopes: Array) -> Array:
            role, seen, goal, action = at(state.trail, step)
            index = _player(role), seen, goal
            score = ops.log_softmax_slope(at(state.preferences, *index), action, 1.0)
            return put(slopes, at(slopes, *index) + at(advantages, role) * score, *index)

        def apply(tables: Any) -> Any:
            return tables[0] + self.learning_rate * tables[1], jnp.zeros_like(tables[1])

        slopes = lax.fori_loop(0, state.trail_length, credit, state.slopes)
        episodes = state.episodes + 1
        is_due = episodes % self.batch_episodes == 0
        preferences, slopes = when(is_due, apply, (state.preferences, slopes))
        took_part = (jnp.arange(3) == TARGET) == (state.trail[0, 0] == TARGET)
        return state.replace(
            preferences=preferences,
            slopes=slopes,
            baselines=state.baselines + took_part * self.baseline_rate * advantages,
            episodes=episodes,
        )


def _player(role: Array) -> Array:
    return jnp.where(role == ALICE, ALICE, BOB)


def _goal(state: SelfPlayState, view: View) -> Array:
    _, states, goals, _ = state.preferences.shape
    return jnp.where((view.role == TARGET) & (goals > states), states, view.goal)
