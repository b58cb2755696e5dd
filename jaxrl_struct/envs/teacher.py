"""A teacher who sets tasks in words, after Mikolov, Joulin & Baroni (2015)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.core import Environment, Interval, Noise, Params, Step, optional, param
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.small import draw, select
from jaxrl_struct.language.sentences import (
    FETCH,
    LONGEST,
    LOOK,
    MOVE,
    MOVED,
    NOT,
    PICK,
    SAY,
    SEE,
    TAKEN,
    WORDS,
    drawn_nouns,
    ordering,
)

_ASKED = np.array([1, 1, 2, 3, 4, 1, 2], np.int32)
_FIRST_FETCH, _RING = 5, 5


class TeacherParams(Params):
    """What is taught, and how.

    Attributes:
        levels: The weight of each of the seven levels.
        scramble: What each token is replaced by, in both directions; 0 must stay 0.
        visible: Whether the sentence stays in view after the first step.
        held_out: True for only a fifth of the orders of nouns, and False for only the others.
            Levels 0 and 5 have one noun, and so no order to hold out.
    """

    levels: Any = param((1.0,) * len(_ASKED), Interval(0, ranks=(1,)))
    scramble: Any = param(tuple(range(len(WORDS))), Interval(0, integer=True, ranks=(1,)))
    visible: bool = param(True, flag)
    held_out: Any = param(None, optional(flag))
    max_steps_in_episode = 30


class TeacherState(struct.PyTreeNode):
    """The task, how many of its `nouns` are `done`, and the `ring` as seen from the learner."""

    level: Int[Array, ""]
    sentence: Int[Array, "8"]
    nouns: Int[Array, "4"]
    done: Int[Array, ""]
    ring: Int[Array, "5"]
    reply: Int[Array, "2"]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Teacher(Environment):
    """An observation [2, 8] is the teacher's sentence and the world's reply; an action is a token.

    An episode is one task, which pays 1 or 0. Levels 0 to 4 are "say A", "say A not B", and two,
    three and four nouns in order; a wrong word ends them. Levels 5 and 6 are "fetch A" and "fetch A
    then B", on a ring of five nouns: "move", "look", and "pick", which ends the task if wrong.
    """

    defaults = TeacherParams()
    uniforms_per_step = 0
    num_actions = len(WORDS)  # type: ignore[assignment]

    def check(self, params: Any) -> None:
        if len(params.levels) != len(_ASKED) or not np.sum(params.levels):
            raise ValueError(f"levels must be {len(_ASKED)} weights, not all 0")
        if params.scramble[0] or sorted(np.asarray(params.scramble)) != list(range(len(WORDS))):
            raise ValueError(f"scramble must hold 0 to {len(WORDS) - 1} once each, with 0 first")

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(len(WORDS))

    def observation_space(self, params: Any) -> spaces.Box:  # type: ignore[override]
        return spaces.Box(0, len(WORDS) - 1, (2, LONGEST), jnp.int32)

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Array, TeacherState]:
        noun_key, ring_key, key = jax.random.split(key, 3)
        choice, toss = jax.random.uniform(key, (2,))
        level = draw(choice, jnp.asarray(params.levels))
        count, fetches = jnp.asarray(_ASKED)[level], level >= _FIRST_FETCH
        nouns = drawn_nouns(noun_key, jnp.maximum(count, 2), params.held_out)
        sentence = ordering(nouns, count, (toss < 0.5) & ~fetches)
        sentence = sentence.at[0].set(jnp.where(fetches, FETCH, SAY))
        denial = jnp.array([SAY, nouns[0], NOT, nouns[1]], jnp.int32)
        denial = jnp.pad(jnp.where(toss < 0.5, denial, jnp.roll(denial, 2)), (0, LONGEST - 4))
        ring, zero = jax.random.permutation(ring_key, nouns[:_RING]), jnp.int32(0)
        sentence = jnp.where(level == 1, denial, sentence)
        state = TeacherState(level, sentence, nouns[:4], zero, ring, jnp.zeros(2, jnp.int32), zero)
        return self.get_obs(state, params), state

    def step_with(self, noise: Noise, state: TeacherState, action: Any, params: Any) -> Step:
        word, wanted = (jnp.asarray(params.scramble) == action).argmax(), state.nouns[state.done]
        fetches, here = state.level >= _FIRST_FETCH, state.ring[0]
        tries = ~fetches | (word == PICK)
        is_right = tries & (jnp.where(fetches, here, word) == wanted)
        moves, looks = fetches & (word == MOVE), fetches & (word == LOOK)
        first = select([0, MOVED, SEE, TAKEN], moves + 2 * looks + 3 * (fetches & is_right))
        state = state.replace(
            done=state.done + is_right,
            ring=jnp.where(moves, jnp.roll(state.ring, 1), state.ring),
            reply=jnp.array([first, looks * here], jnp.int32),
            time=state.time + 1,
        )
        solved = state.done == jnp.asarray(_ASKED)[state.level]
        return (
            self.get_obs(state, params),
            state,
            solved.astype(float),
            solved | (tries & ~is_right),
            {},
        )

    def get_obs(self, state: TeacherState, params: Any = None, key: Any = None) -> Array:
        sentence = jnp.where(params.visible | (state.time == 0), state.sentence, 0)
        return jnp.asarray(params.scramble)[
            jnp.stack([sentence, jnp.pad(state.reply, (0, LONGEST - 2))])
        ]
