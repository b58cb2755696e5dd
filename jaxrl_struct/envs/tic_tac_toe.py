"""Every position of tic-tac-toe, solved by minimax: an exact test of a player."""

from functools import cache
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.envs.games import Game, Positions

_CELLS, _MOST_IN_A_PLY = 9, 1372


@cache
def solved_positions() -> tuple[Positions, NDArray[np.bool_]]:
    """Return all unfinished positions, and which moves in each are optimal."""
    game, key = Game("tic_tac_toe"), jax.random.key(0)
    move, plies = jax.jit(game.move), []
    positions = jax.device_get(game.start(key, 1))
    while count := len(positions.terminated):
        # Padding every ply to one size compiles once.
        parents, actions = np.divmod(np.arange(_MOST_IN_A_PLY * _CELLS), _CELLS)
        moved = move(key, _rows(positions, parents % count), actions.astype(np.int32))
        after, rewards, signs = _rows(jax.device_get(moved), slice(count * _CELLS))
        boards, going = after.observation.reshape(len(signs), -1), np.flatnonzero(signs)
        _, firsts, labels = np.unique(boards[going], return_index=True, return_inverse=True, axis=0)
        plies.append((positions, rewards, going, labels))
        positions = _rows(after, going[firsts])

    values, optimal = np.zeros(0), []
    for positions, rewards, going, labels in reversed(plies):
        q = np.array(rewards)
        q[going] = -values[labels]
        q = np.where(positions.legal_action_mask, q.reshape(-1, _CELLS), -np.inf)
        values = q.max(1)
        optimal.insert(0, q == values[:, None])
    everywhere = jax.tree.map(lambda *parts: np.concatenate(parts), *(ply[0] for ply in plies))
    return everywhere, np.concatenate(optimal)


def _rows(tree: Any, which: Any) -> Any:
    return jax.tree.map(lambda x: x[which], tree)
