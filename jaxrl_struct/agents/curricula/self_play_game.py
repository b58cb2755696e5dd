"""The game of asymmetric self-play (Sukhbaatar et al. 2018), in any task with discrete actions."""

import dataclasses
import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxrl_struct.core import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    AnnouncedGoal,
    Choice,
    Noise,
    Scalar,
    Signals,
    Spec,
    Step,
    Wrapper,
    param,
    static,
)
from jaxrl_struct.core.agent import Pupil
from jaxrl_struct.core.domains import LARGEST_INTEGER
from jaxrl_struct.core.transition import available_in

ALICE, BOB, TARGET = range(3)


class View(struct.PyTreeNode):
    """What a player sees, and the score so far.

    Attributes:
        goal: For Alice her start, and for Bob what he must see. In the target task it is the
            task's own goal, or zeros if that shows none.
        role: `ALICE`, `BOB`, or `TARGET` while Bob does the target task.
        bob_steps: A failure brings this to all that he was allowed.
    """

    seen: Any
    goal: Any
    role: Int[Array, ""]
    alice_steps: Int[Array, ""]
    bob_steps: Int[Array, ""]
    matched: Bool[Array, ""]
    num_actions: int = struct.field(pytree_node=False)
    bob_stops: bool = struct.field(pytree_node=False)

    @property
    def available(self) -> Bool[Array, "... actions"]:
        """The actions on offer. Where stop was added to the task's, last, it is Alice's alone."""
        may_stop = (self.role[..., None] == ALICE) | self.bob_stops
        if (own := available_in(self.seen, self.num_actions - 1)) is None:
            own = jnp.ones((*self.role.shape, self.num_actions - 1), bool)
        return jnp.concatenate([own, may_stop], -1)


class GameState(struct.PyTreeNode):
    """The task's state now and at the episode's start, and the players' view."""

    inner: Any
    start: Any
    view: View


class GameSpec(Spec):
    """Sizes are those of `View.seen`; the actions include stop."""

    shows_goal: bool = struct.field(pytree_node=False, default=False)


class SelfPlayRules(Pupil):
    """Alice acts and says stop. Bob must then undo what she did, or do it again.

    He pays `scale` for each of his t_B steps, and she earns `scale` × max(0, t_B − t_A).

    Attributes:
        mode: In "reverse" he starts where she stopped, and must get back. In "repeat" the world is
            restored, and he must see what she last saw.
        self_play_share: Of the episodes while learning. The rest are the target task.
        turn_steps, game_steps: The most steps for each player, and for both together.
        tolerance: Observations match within this distance, so whole numbers only if equal.
        alice: "random" takes any action, stop included, and "wandering" any other.
    """

    mode: str = static("reverse", Choice("reverse", "repeat"))
    self_play_share: Scalar = param(0.2, PROBABILITY)
    scale: Scalar = param(0.1, POSITIVE)
    turn_steps: int = param(80, COUNT)
    game_steps: int = param(80, COUNT)
    tolerance: Scalar = param(0.2, NON_NEGATIVE)
    alice: str = static("learned", Choice("learned", "random", "wandering"))

    def check(self, env: Any, params: Any) -> None:
        super().check(env, params)
        name = type(self).__name__
        if env.spec(params).continuous_actions:
            raise ValueError(f"{name} needs discrete actions, but {env.name}'s are continuous")
        if env.one_step_episodes or env.num_episodes(params) is not None:
            raise ValueError(
                f"{name} needs a task to roam in, but {env.name} is a series of trials"
            )

    def practice(self, env: Any, state: Any, learning: bool) -> Game:
        return Game(env, self, learning)

    def alice_reward(self, alice_steps: Array, bob_return: Array) -> Array:
        """Return what Alice earns, given what Bob does."""
        return jnp.maximum(-bob_return - self.scale * alice_steps, 0)


@dataclasses.dataclass(frozen=True)
class Game(Wrapper):
    """Episodes of self-play, which pay nothing, among episodes of the task.

    A move that would end the task's episode is taken back, and is Alice's stop or Bob's failure.
    Bob must say stop himself only where the task asks that.
    """

    rules: SelfPlayRules
    learning: bool
    ends_episodes = True

    @property
    def uniforms_per_step(self) -> int | None:
        inner = self.env.uniforms_per_step
        return None if inner is None else inner + (self.rules.alice != "learned")

    def action_space(self, params: Any) -> spaces.Discrete:
        return spaces.Discrete(self.env.action_space(params).n + (not self._is_announced))

    def spec(self, params: Any) -> GameSpec:
        task, actions = self.env.spec(params), self.action_space(params).n
        states = math.isqrt(task.num_states or 0) if self._is_announced else task.num_states
        return GameSpec(actions, states, task.observation_shape, shows_goal=self._is_announced)

    def begun(self, key: PRNGKeyArray, obs: Any, inner: Any, before: Any, params: Any) -> Any:
        role_key, start_key = jax.random.split(key)
        plays = self.learning & (jax.random.uniform(role_key) < self.rules.self_play_share)
        obs, inner = _either(
            plays, self.env.without_goal(start_key, obs, inner, params), (obs, inner)
        )
        (seen, goal), zero = self._parts(obs, params), jnp.int32(0)
        role = jnp.int32(jnp.where(plays, ALICE, TARGET))
        view = View(
            seen,
            _either(plays, seen, goal),
            role,
            zero,
            zero,
            jnp.array(False),
            self.action_space(params).n,
            self._is_announced,
        )
        return view, GameState(inner, inner, view)

    def step_with(self, noise: Noise, state: GameState, action: Any, params: Any) -> Step:
        rules, view = self.rules, state.view
        is_alice, is_bob, is_target = (view.role == role for role in (ALICE, BOB, TARGET))
        noise, action = self._played(noise, is_alice, action, params)
        stops = action == self._stop(params)
        move = action if self._is_announced else jnp.where(stops, 0, action)
        obs, moved, reward, terminated, _ = self.env.step_with(noise, state.inner, move, params)
        endless = params.replace(max_steps_in_episode=LARGEST_INTEGER)
        halts = ~is_target & (terminated | self.env.is_truncated(moved, endless))
        seen = self._parts(obs, params)[0]
        matched = is_bob & (stops | (not self._is_announced))
        seen, inner = _either(stops & ~is_target, (view.seen, state.inner), (seen, moved))
        matched &= self._match(seen, view.goal)
        seen, inner = _either(halts & is_alice, (view.seen, state.inner), (seen, inner))

        alice_steps, bob_steps = view.alice_steps + is_alice, view.bob_steps + is_bob
        allowed = jnp.minimum(rules.turn_steps, rules.game_steps - alice_steps)
        is_late = alice_steps >= jnp.minimum(rules.turn_steps, rules.game_steps)
        hands_over = is_alice & (stops | halts | is_late)
        fails = is_bob & ~matched & (halts | (bob_steps >= allowed))
        goal = view.goal
        if rules.mode == "repeat":
            seen, goal, inner = _either(hands_over, (goal, seen, state.start), (seen, goal, inner))
        if not self._is_announced:
            matched |= hands_over & self._match(seen, goal)
        view = view.replace(
            seen=seen,
            goal=goal,
            role=jnp.where(hands_over, BOB, view.role),
            alice_steps=alice_steps,
            bob_steps=jnp.where(fails, allowed, bob_steps),
            matched=matched,
        )
        ends = jnp.where(is_target, terminated, matched | fails | (hands_over & (allowed <= 0)))
        return view, GameState(inner, state.start, view), jnp.where(is_target, reward, 0), ends, {}

    def is_truncated(self, state: GameState, params: Any) -> Array:
        return (state.view.role == TARGET) & super().is_truncated(state, params)

    def assess(self, state: GameState, params: Any, signals: Signals) -> Signals:
        return {"role": state.view.role}

    @property
    def _is_announced(self) -> bool:
        return isinstance(self.env, AnnouncedGoal)

    def _stop(self, params: Any) -> int:
        return getattr(self.env, "stop_action", self.action_space(params).n - 1)

    def _parts(self, obs: Any, params: Any) -> tuple[Any, Any]:
        """Return what is seen, and the task's own goal."""
        if self._is_announced:
            return divmod(obs, self.spec(params).num_states)
        return obs, jax.tree.map(jnp.zeros_like, obs)

    def _played(self, noise: Noise, is_alice: Array, action: Any, params: Any) -> tuple[Noise, Any]:
        """Return the task's noise, and the action, which a random Alice draws for herself."""
        if self.rules.alice == "learned":
            return noise, action
        if isinstance(noise, tuple):
            noise, uniform = noise[:-1], noise[-1]
        else:
            noise, own = jax.random.split(noise)
            uniform = jax.random.uniform(own)
        wanders = self.rules.alice == "wandering"
        drawn = (uniform * (self.action_space(params).n - wanders)).astype(jnp.int32)
        return noise, jnp.where(is_alice, drawn + wanders * (drawn >= self._stop(params)), action)

    def _match(self, seen: Any, goal: Any) -> Bool[Array, ""]:
        def squared(a: Array, b: Array) -> Array:
            return jnp.sum(a != b if a.dtype == bool else (1.0 * a - b) ** 2)

        return sum(jax.tree.leaves(jax.tree.map(squared, seen, goal))) <= self.rules.tolerance**2  # type: ignore


def _either(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), chosen, otherwise)
