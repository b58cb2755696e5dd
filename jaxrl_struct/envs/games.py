"""Two-player games from pgx, in batches and from the mover's side."""

import dataclasses
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.core.extras import from_extra
from jaxrl_struct.core.names import require_known

Positions = Any
"""A pgx state with a leading axis over games."""

_LARGEST_STAKES = {"backgammon": 3, "kuhn_poker": 2, "leduc_holdem": 13}
_WITH_HIDDEN_CARDS = ("kuhn_poker", "leduc_holdem")


@dataclasses.dataclass(frozen=True)
class Game:
    """A zero-sum game for two, by its name in pgx. Rewards are scaled to lie in [−1, 1]."""

    name: str

    def __post_init__(self) -> None:
        require_known("game", self.name, from_extra("pgx", "games").available_envs())
        if jax.enable_x64.value:
            raise ValueError("many pgx games fail in JAX's 64-bit mode; turn it off for self-play")
        if self.name.startswith("minatar") or self.env.num_players != 2:
            raise ValueError(f"{self.name} is not a game for two players")

    @property
    def env(self) -> Any:
        """The pgx environment."""
        return _made(self.name)

    @property
    def hides_cards(self) -> bool:
        """Whether a position holds more than its player may know."""
        return self.name in _WITH_HIDDEN_CARDS

    def start(self, key: PRNGKeyArray, games: int) -> Positions:
        """Return new games. pgx draws which of players 0 and 1 moves first."""
        return jax.vmap(self.env.init)(jax.random.split(key, games))

    def move(
        self, key: PRNGKeyArray, positions: Positions, actions: Int[Array, " games"]
    ) -> tuple[Positions, Float[Array, " games"], Float[Array, " games"]]:
        """Return the next positions, the mover's rewards, and the sign of what follows.

        That is −1 if the other player moves next, 1 if the same one does, and 0 at the end.
        """
        mover = positions.current_player
        after = jax.vmap(self.env.step)(positions, actions, jax.random.split(key, len(mover)))
        rewards = jnp.where(mover == 0, *after.rewards.T) / _LARGEST_STAKES.get(self.name, 1)
        signs = jnp.where(after.current_player == mover, 1, -1) * ~is_over(after)
        return after, rewards.astype(float), signs.astype(float)


def is_over(positions: Positions) -> Bool[Array, " games"]:
    """Return which games have ended."""
    return jnp.logical_or(positions.terminated, positions.truncated)


def random_moves(key: PRNGKeyArray, positions: Positions) -> Int[Array, " games"]:
    """Return a uniformly random legal move in each game."""
    return jax.random.categorical(key, jnp.where(positions.legal_action_mask, 0.0, -jnp.inf))


@cache
def _made(name: str) -> Any:
    with jax.ensure_compile_time_eval():  # pgx builds its tables on import
        return from_extra("pgx", "games").make(name)
