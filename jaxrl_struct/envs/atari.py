"""Atari 2600 games, from ale-py's emulator through its XLA interface."""

import atexit
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxrl_struct.core import PROBABILITY, Environment, Interval, Params, Spec, static
from jaxrl_struct.core.extras import from_extra
from jaxrl_struct.core.names import require_known

SIDE, FRAMES, FRAME_SKIP = 84, 4, 4


def _game_name(name: str, value: Any) -> str:
    """Take MsPacman and Ms. Pacman for ms_pacman."""
    games = {game.replace("_", ""): game for game in _ale().roms.get_all_rom_ids()}
    value = games.get("".join(filter(str.isalnum, str(value).lower())), value)
    require_known(name, value, games.values())
    return value


class AtariParams(Params):
    """A game and how it is played.

    Attributes:
        max_steps_in_episode: A step is four frames, so the default is half an hour.
        sticky_actions: The chance that a frame repeats the last action.
        most_noops: An episode opens with up to this many frames of doing nothing.
    """

    max_steps_in_episode: int = static(27_000, Interval(1, 10**8, integer=True))
    game: str = static("seaquest", _game_name)
    sticky_actions: float = static(0.0, PROBABILITY)
    most_noops: int = static(30, Interval(1, 1000, integer=True))


class FrameSpec(Spec):
    """An observation's last axis holds the newest `frames` pictures, or zeros before the first."""

    frames: int = struct.field(pytree_node=False, default=FRAMES)


@dataclasses.dataclass(frozen=True)
class Atari(Environment):
    """An Atari 2600 game, for deep agents; needs the `atari` extra.

    An observation is the last four grey pictures, [84, 84, 4] bytes. Rewards are the game's score.
    The emulator's state lies outside JAX, so only `jrs.sweep` can play.
    """

    defaults: ClassVar[Params] = AtariParams()

    def action_space(self, params: AtariParams) -> Any:  # type: ignore[override]
        return spaces.Discrete(_action_count(params.game))

    def observation_space(self, params: AtariParams) -> Any:
        return spaces.Box(0, 255, (SIDE, SIDE, FRAMES), jnp.uint8)

    def spec(self, params: AtariParams) -> Spec:
        return FrameSpec.of(self, params)

    def reset_env(self, key: PRNGKeyArray, params: AtariParams) -> Any:
        raise ValueError("Atari is played only by deep agents, through jrs.sweep")


@dataclasses.dataclass(frozen=True)
class Consoles:
    """Emulators side by side. Their state is a handle, valid inside `switched_on`."""

    params: Any
    count: int

    @contextmanager
    def switched_on(self) -> Iterator[Array]:
        """Yield the handle of new emulators. Let all work on it finish before leaving."""
        emulators = _emulators(self.params, self.count)
        yield emulators.xla()[0]

    def reset(self, key: PRNGKeyArray, handle: Array) -> tuple[Array, Array]:
        """Seed every emulator; return the first observations and the handle."""
        seeds = jax.random.randint(key, (self.count,), 0, 2**31 - 1, jnp.int32)
        return self._reset(np.ones(self.count, bool), seeds, handle)

    def step(self, handle: Array, actions: Array) -> tuple[Array, ...]:
        """Return the observations, the handle, rewards, terminations and truncations."""
        step = _operations(self.params, self.count)[1]
        handle, (pictures, rewards, *endings, _) = step(handle, jnp.maximum(actions, 0))
        return jnp.moveaxis(pictures, 1, -1), handle, rewards.astype(float), *endings

    def restarted(self, ended: Array, obs: Array, handle: Array) -> tuple[Array, Array]:
        """Start new episodes now, where the emulator would spend the next step on that."""
        keep_seed = np.array([-1])
        for index, only in enumerate(np.eye(self.count, dtype=bool)):
            reset = partial(self._reset, only, keep_seed, handle)
            obs, handle = lax.cond(ended[index], reset, lambda same=(obs, handle): same)
        return obs, handle

    def _reset(self, mask: Any, seeds: Any, handle: Array) -> tuple[Array, Array]:
        with jax.ensure_compile_time_eval():  # the mask sets a shape
            handle, (pictures, _) = _operations(self.params, self.count)[0](handle, seeds, mask)
        return jnp.moveaxis(pictures, 1, -1), handle


def _ale() -> Any:
    return from_extra("ale_py", "atari")


def _emulators(params: AtariParams, count: int) -> Any:
    return _ale().AtariVectorEnv(
        params.game,
        count,
        max_num_frames_per_episode=FRAME_SKIP * params.max_steps_in_episode,
        repeat_action_probability=params.sticky_actions,
        noop_max=params.most_noops,
        reward_clipping=False,
        use_fire_reset=False,
    )


@cache
def _action_count(game: str) -> int:
    return int(_emulators(AtariParams(game=game), 1).single_action_space.n)


@cache
def _operations(params: AtariParams, count: int) -> tuple[Any, Any]:
    """Return `reset` and `step`, which work on the handle of any emulators of this kind."""
    with jax.ensure_compile_time_eval():
        return _emulators(params, count).xla()[1:]


atexit.register(_operations.cache_clear)  # or ale-py reports the emulators as leaked
