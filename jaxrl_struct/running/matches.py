"""Players trained by self-play, and matches between them."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from flax import struct
from jax import lax
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct.agents.games import AlphaZero
from jaxrl_struct.core import Interval, checked
from jaxrl_struct.envs.games import Game, Positions, is_over, random_moves
from jaxrl_struct.running.self_playing import fitted, fresh_training, game_of, require_same_network
from jaxrl_struct.running.states import by_name, stored_leaves

MAX_GAMES = 10**7
_GAMES_AT_ONCE = 256


class Score(NamedTuple):
    """The shares of a match's games that a player won, drew and lost."""

    won: float
    drawn: float
    lost: float


class Player(struct.PyTreeNode):
    """A trained network that makes its best move, alone or with noise-free search."""

    agent: AlphaZero
    weights: Any
    game: Game = struct.field(pytree_node=False)
    search: bool = struct.field(pytree_node=False)

    @classmethod
    def of(cls, run: xr.Dataset, agent: AlphaZero, search: bool = False) -> Self:
        """Return the player of one run of `self_play`. `agent` gives its network and search."""
        game, agent = Game(game_of(run)), checked(agent)
        if search and game.hides_cards:
            raise ValueError(f"search would see the other player's cards in {game.name}")
        fresh = {"weights": fresh_training(agent, game).weights}
        stored = run[[name for name in run if str(name).startswith("state.weights.")]]
        if set(stored) != set(by_name(fresh)):
            raise ValueError("these weights were trained with another network; use that one")
        weights = fitted(stored_leaves(stored, fresh), fresh)["weights"]
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(weights)):
            raise ValueError("this run failed, so its weights are not finite")
        parts = "positions.observation", "positions.legal_action_mask", "values"
        require_same_network(agent, weights, *(run[f"state.{part}"].values for part in parts))
        return cls(agent, jax.device_put(weights), game, bool(search))

    @jax.jit
    def moves(self, key: PRNGKeyArray, positions: Positions) -> Int[Array, " games"]:
        """Return a move for each of a batch of pgx states."""
        if self.search:
            return self.agent.search(key, self.weights, self.game, positions, explore=False)[0]
        seen = positions.observation, positions.legal_action_mask
        return self.agent.predict(self.weights, *seen)[0].argmax(1)

    def against(
        self, other: Self | None = None, games: int = 1000, random_opening: int = 0, seed: int = 0
    ) -> Score:
        """Play another player, or by default random moves. Who begins is drawn for each game.

        Without dice or cards two players repeat themselves, unless games begin
        with `random_opening` random moves.
        """
        if other is not None and getattr(other, "game", None) != self.game:
            raise ValueError(f"other must be a Player of {self.game.name}, or None")
        games = int(Interval(1, MAX_GAMES, integer=True)("games", games))
        opening = Interval(0, integer=True)("random_opening", random_opening)
        key = jax.random.key(Interval(0, integer=True)("seed", seed))
        batches = range(-(-games // _GAMES_AT_ONCE))
        won = [_played(jax.random.fold_in(key, i), self, other, opening) for i in batches]
        signs = np.sign(np.concatenate(won)[:games])
        return Score(*(float(np.mean(signs == sign)) for sign in (1, 0, -1)))


@jax.jit
def _played(key: PRNGKeyArray, player: Player, other: Player | None, opening: Array) -> Array:
    """Return what `player`, who is player 0, wins in each of a batch of games."""

    def move(carry: tuple[Array, Positions, Array]) -> tuple[Array, Positions, Array]:
        turn, positions, won = carry
        keys = jax.random.split(jax.random.fold_in(key, 1 + turn), 4)
        at_random, is_mine = random_moves(keys[0], positions), positions.current_player == 0
        theirs = at_random if other is None else other.moves(keys[1], positions)
        chosen = jnp.where(is_mine, player.moves(keys[2], positions), theirs)
        actions = jnp.where(turn < opening, at_random, chosen)
        after, rewards, _ = player.game.move(keys[3], positions, actions)
        return turn + 1, after, won + jnp.where(is_mine, rewards, -rewards)

    positions = player.game.start(jax.random.fold_in(key, 0), _GAMES_AT_ONCE)
    start = jnp.int32(0), positions, jnp.zeros(_GAMES_AT_ONCE)
    return lax.while_loop(lambda carry: ~is_over(carry[1]).all(), move, start)[2]
