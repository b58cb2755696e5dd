"""A small stand-in for the StarCraft battles of Usunier et al. (2017), as their greedy MDP."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.core import (
    COUNT,
    POSITIVE,
    Environment,
    Interval,
    Noise,
    Params,
    Step,
    param,
    static,
)
from jaxrl_struct.core.domains import flag
from jaxrl_struct.core.small import draw

SIDE, JITTER, HOLD, FIRST_ATTACK = 16.0, 2.0, 8, 9
NO_COMMAND = -1
FEATURES = (
    *("enemy", "acting", "health", "cooldown", "x", "y", "distance", "in_range"),
    *("commanded", "attacking", "attackers"),
)
"""The columns of `objects`. Places are relative to the acting unit, in units of the range."""

_ANGLES = np.arange(HOLD) * np.pi / 4
_MOVES = np.vstack([np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), [0, 0]])
_TEAM = Interval(1, 32, integer=True)


class BattleParams(Params):
    """The teams, whose units are all alike. A unit moves 1 a frame, and fires every other frame.

    Attributes:
        max_frames: A battle that lasts this long is cut off, and counts as lost.
        show_commands: Whether a unit sees the commands already given in this frame.
    """

    units: int = static(5, _TEAM)
    enemies: int = static(5, _TEAM)
    health: float = param(40.0, POSITIVE)
    damage: float = param(6.0, POSITIVE)
    range: float = param(4.0, Interval(1))
    max_frames: int = param(60, COUNT)
    show_commands: bool = param(True, flag)
    max_steps_in_episode = 300


class BattleState(struct.PyTreeNode):
    """All units, the agent's first, and the commands given so far in this frame."""

    places: Float[Array, "everyone 2"]
    health: Float[Array, " everyone"]
    reloading: Bool[Array, " everyone"]
    commands: Int[Array, " units"]
    actor: Int[Array, ""]
    frame: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Battle(Environment):
    """Command a team of units, one at a time, against enemies that attack whoever is closest.

    Living units are asked in random order. After the last, the world moves a frame and pays the
    damage dealt less the damage taken. Actions 0 to 7 move, 8 holds, and 9 + j attacks enemy j,
    approaching it if need be. The observation is what `jrs.networks.CommandNetwork` reads.
    """

    defaults = BattleParams()
    uniforms_per_step = 1

    @property
    def num_actions(self) -> int:
        """The actions of the default task. `action_space(params)` follows the parameters."""
        return self.action_space(self.defaults).n

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(FIRST_ATTACK + params.enemies)

    def observation_space(self, params: Any) -> spaces.Dict:  # type: ignore[override]
        everyone, actions = params.units + params.enemies, FIRST_ATTACK + params.enemies
        numbers = partial(spaces.Box, -2 * SIDE, 2 * SIDE)
        mask = partial(spaces.Box, 0, 1, dtype=jnp.bool_)
        return spaces.Dict(
            {
                "objects": numbers((everyone, len(FEATURES))),
                "present": mask((everyone,)),
                "pairs": numbers((actions, everyone, 3)),
                "commands": numbers((actions, 2)),
                "available": mask((actions,)),
                "team_size": spaces.Discrete(params.units + 1),
            }
        )

    def check(self, params: BattleParams) -> None:
        if params.max_steps_in_episode < (needed := params.units * int(params.max_frames)):
            raise ValueError(
                f"{params.max_frames} frames of {params.units} units can take {needed} steps; "
                "raise max_steps_in_episode to that"
            )

    def won(self, runs: Any, params: BattleParams) -> Any:
        """Return which episodes of a sweep ended with survivors on the agent's side alone."""
        at_best_a_draw = float(params.health) * (params.enemies - params.units)
        return ~runs["truncated"] & (runs["reward"] > at_best_a_draw + 1e-4 * float(params.health))

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Any, BattleState]:
        centres = np.repeat([[4.0, 8.0], [12.0, 8.0]], [params.units, params.enemies], 0)
        draws = jax.random.uniform(key, (len(centres) + 1, 2))
        state = BattleState(
            places=JITTER * (2 * draws[1:] - 1) + centres,
            health=jnp.full(len(centres), params.health),
            reloading=jnp.zeros(len(centres), bool),
            commands=jnp.full(params.units, NO_COMMAND, jnp.int32),
            actor=draw(draws[0, 0], jnp.ones(params.units)),
            frame=jnp.int32(0),
            time=jnp.int32(0),
        )
        return self.get_obs(state, params), state

    def step_with(self, noise: Noise, state: BattleState, action: Any, params: Any) -> Step:
        ours = params.units
        commands = jnp.where(jnp.arange(ours) == state.actor, jnp.int32(action), state.commands)
        before = state.replace(commands=commands, time=state.time + 1)
        is_last = ~_waiting(before).any()
        state = jax.tree.map(partial(jnp.where, is_last), _after_frame(before, params), before)
        state = state.replace(actor=jnp.maximum(draw(noise[0], 1.0 * _waiting(state)), 0))
        lost, alive = before.health - state.health, state.health > 0
        is_over = ~alive[:ours].any() | ~alive[ours:].any()
        return (
            self.get_obs(state, params),
            state,
            lost[ours:].sum() - lost[:ours].sum(),
            is_over,
            {},
        )

    def is_truncated(self, state: BattleState, params: Any) -> Array:
        return state.frame >= params.max_frames

    def get_obs(self, state: BattleState, params: Any = None, key: Any = None) -> Any:
        ours, alive = params.units, state.health > 0
        numbers, here = jnp.arange(len(alive)), state.places[state.actor]
        shown = jnp.where(params.show_commands, state.commands, NO_COMMAND)
        shown = jnp.pad(shown, (0, params.enemies), constant_values=NO_COMMAND)
        actions = jnp.arange(FIRST_ATTACK + params.enemies)
        is_attack = actions >= FIRST_ATTACK
        is_target = is_attack[:, None] & (_target(actions, ours)[:, None] == numbers)
        offsets = (state.places - here) / params.range
        distances = _lengths(offsets)
        attackers = (shown[:, None] == numbers - ours + FIRST_ATTACK).sum(0) * (numbers >= ours)
        columns = (
            *(numbers >= ours, numbers == state.actor, state.health / params.health),
            *(state.reloading, *offsets.T, distances, distances <= 1),
            *(shown != NO_COMMAND, shown >= FIRST_ATTACK, attackers / 2),
        )
        aims = jnp.concatenate([_MOVES / params.range, offsets[ours:]])
        pairs = _lengths(offsets - aims[:, None]), is_target, shown == actions[:, None]
        return {
            "objects": jnp.stack(columns, -1, dtype=float),
            "present": alive,
            "pairs": jnp.stack(pairs, -1, dtype=float),
            "commands": jnp.stack([is_attack, actions == HOLD], -1, dtype=float),
            "available": jnp.concatenate([jnp.ones(FIRST_ATTACK, bool), alive[ours:]]),
            "team_size": alive[:ours].sum(dtype=jnp.int32),
        }


def _waiting(state: BattleState) -> Bool[Array, " units"]:
    return (state.commands == NO_COMMAND) & (state.health[: len(state.commands)] > 0)


def _target(command: Array, units: int) -> Array:
    return units + jnp.maximum(command - FIRST_ATTACK, 0)


def _lengths(offsets: Array) -> Array:
    return jnp.sqrt(offsets[..., 0] ** 2 + offsets[..., 1] ** 2)


def _after_frame(state: BattleState, params: BattleParams) -> BattleState:
    """Carry out all commands at once. Attacking a dead enemy is holding."""
    ours, places, alive = params.units, state.places, state.health > 0
    gaps = jnp.where(alive[:ours], _lengths(places[ours:, None] - places[:ours]), jnp.inf)
    targets = jnp.concatenate([_target(state.commands, ours), gaps.argmin(1)])
    commands = jnp.pad(state.commands, (0, params.enemies), constant_values=FIRST_ATTACK)
    attacks = alive & (commands >= FIRST_ATTACK) & alive[targets]
    offsets = places[targets] - places
    distances = _lengths(offsets)
    is_near = distances <= params.range
    fires = attacks & is_near & ~state.reloading
    hits = (fires[:, None] & (targets[:, None] == jnp.arange(len(alive)))).sum(0)
    walked = jnp.asarray(_MOVES)[jnp.where(alive, commands.clip(0, HOLD), HOLD)]
    approach = offsets / jnp.maximum(distances, 1)[:, None]
    return state.replace(
        places=jnp.clip(
            places + jnp.where((attacks & ~is_near)[:, None], approach, walked), 0, SIDE
        ),
        health=jnp.maximum(state.health - params.damage * hits, 0),
        reloading=fires,
        commands=jnp.full_like(state.commands, NO_COMMAND),
        frame=state.frame + 1,
    )
