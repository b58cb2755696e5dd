"""Training by self-play, over seeds and a grid."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from flax import struct
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrl_struct.agents.games import AlphaZero, Lessons
from jaxrl_struct.core import Interval, Signals, checked
from jaxrl_struct.core.batching import where_rows
from jaxrl_struct.envs.games import Game, Positions, random_moves
from jaxrl_struct.running.chunks import Chunk, Report, Task, completed
from jaxrl_struct.running.contracts import strongly_typed
from jaxrl_struct.running.describing import described
from jaxrl_struct.running.devices import full_precision, require_memory, worker_count
from jaxrl_struct.running.layouts import bytes_of
from jaxrl_struct.running.pieces import Piece
from jaxrl_struct.running.plan import Plan, joined
from jaxrl_struct.running.results import Results
from jaxrl_struct.running.states import Starts, by_name, restored, stored

_ITERATIONS = Interval(1, 10**7, integer=True)
_ARRAYS_OF_AN_EDGE = 6  # in mctx's tree


class Training(struct.PyTreeNode):
    """All that self-play carries from one iteration to the next.

    Attributes:
        age: The moves made in each game under way.
        values: The network's values of `positions`, by which another network is told from it.
    """

    weights: Any
    moments: Any
    positions: Positions
    age: Int[Array, " games"]
    values: Float[Array, " games"]
    iteration: Int[Array, ""]


@full_precision()
def self_play(
    agent: AlphaZero,
    game: str,
    *,
    seeds: int | Sequence[int],
    iterations: int,
    grid: Mapping[str, Any] | None = None,
    start: xr.Dataset | None = None,
    keep_failed: bool = False,
    progress: bool | None = None,
) -> xr.Dataset:
    """Train `agent` against itself at a pgx game, once for each seed at each point of `grid`.

    Args:
        start: Earlier results to go on from. With the same seeds, that equals one longer run.

    Returns:
        A Dataset of `policy_loss`, `value_loss` and `games_finished` by `iteration`, with each
        run's last state as variables named `state.*`. Other arguments are as in `sweep`.
    """
    if not isinstance(agent, AlphaZero):
        raise ValueError(f"agent must be an instance of jrs.agents.AlphaZero, not {agent!r}")
    agent, rules = checked(agent), Game(game)
    count = int(_ITERATIONS("iterations", iterations))
    plan = Plan({"agent": agent}, seeds, grid, None)
    groups = list(plan.groups())
    shapes = [fresh_training(group.settings["agent"], rules) for group in groups]
    if any(by_name(each) != by_name(shapes[0]) for each in shapes):
        raise ValueError("grid changes the shape of the states; train each such value on its own")
    for group in groups:
        _require_room_to_play(group.settings["agent"], shapes[0].positions)
    starts = None if start is None else Starts(require_trained_on(start, rules), plan, shapes[0])
    first = 0 if start is None else int(start["state.iteration"].max())
    config = {"agent": described(agent), "game": rules.name, "iterations": count}
    results = Results(plan, lambda: {"iteration": first + np.arange(count)}, config)
    results.origins.starts = starts
    results.require_room(bytes_of(shapes[0]) + 12 * count)

    def train(chunk: Chunk, report: Report) -> None:
        seed, numbers, shared = plan.batch(chunk.group, chunk.indices)
        own, key = joined(jax.tree.map(lambda x: x[0], numbers), shared), jax.random.key(seed[0])
        if starts is None:
            state = _begun(rules, key, own)
        else:
            state = fitted([x[0] for x in starts.batch(chunk.indices)], shapes[0])
            seen = state.positions.observation, state.positions.legal_action_mask
            require_same_network(own, state.weights, *seen, state.values)
        history = []
        for done in range(count):
            state, figures = _iterated(rules, key, own, state)
            history.append(jax.device_get(figures))
            report(done / count)
        curves = {name: np.array([[each[name] for each in history]]) for name in history[0]}
        arrays = {name: np.asarray(leaf)[None] for name, leaf in by_name(stored(state)).items()}
        learned = state.weights, state.moments
        is_finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(stored(learned)))
        arrays |= curves | {"failed": np.array([not is_finite])}
        results.write(Piece(chunk.rows, arrays, dict.fromkeys(curves, ("iteration",))))

    return completed(results, [Task(group, 1, train) for group in groups], progress, keep_failed)


def fresh_training(agent: AlphaZero, game: Game) -> Training:
    """Return the shapes of an untrained state."""
    return jax.eval_shape(partial(_begun, game), jax.random.key(0), agent)


def fitted[T](leaves: list[Any], fresh: T) -> T:
    """Rebuild a stored state, or raise a ValueError if it was made with other sizes."""
    for leaf, (name, needed) in zip(leaves, by_name(fresh).items(), strict=True):
        if leaf.shape != needed.shape:
            raise ValueError(
                f"{name} was stored with shape {leaf.shape}, but this agent needs {needed.shape}; "
                "keep the network and the number of games that it was trained with"
            )
    return restored(leaves, fresh)


def require_same_network(
    agent: AlphaZero, weights: Any, observation: Any, legal: Any, values: Any
) -> None:
    """Raise a ValueError unless the agent's network gives the values stored with the weights."""
    found = jax.jit(AlphaZero.predict)(agent, weights, observation, legal)[1]
    # Wide enough for the reduced precision of an accelerator's matrix products.
    if (np.abs(found - values) > 0.002 + 0.02 * np.abs(values).max()).any():
        raise ValueError("these weights were trained with another network; use that one")


def require_trained_on(runs: Any, game: Game) -> xr.Dataset:
    """Return `runs`, if they came from self-play at this game."""
    if (name := game_of(runs)) != game.name:
        raise ValueError(f"these runs were trained on {name}, not {game.name}")
    return runs


def game_of(runs: Any) -> str:
    """Return the name of the game that some results were trained on."""
    config = json.loads(runs.attrs.get("config", "{}")) if isinstance(runs, xr.Dataset) else {}
    if "game" not in config:
        raise ValueError("this takes the results of jrs.self_play; open a file with jrs.load")
    return config["game"]


def results_of_moves(
    rewards: Float[Array, "moves games"], signs: Float[Array, "moves games"], last: Array
) -> Float[Array, "moves games"]:
    """Return what each mover went on to win; `last` values the positions after the final move."""

    def back(later: Array, move: tuple[Array, Array]) -> tuple[Array, Array]:
        result = move[0] + move[1] * later
        return result, result

    return lax.scan(back, last, (rewards, signs), reverse=True)[1]


def _require_room_to_play(agent: AlphaZero, positions: Positions) -> None:
    edges = 4 * _ARRAYS_OF_AN_EDGE * positions.legal_action_mask.size
    needed = 2 * (agent.simulations + agent.moves) * (bytes_of(positions) + edges)
    require_memory(worker_count() * needed, "an iteration", "use fewer games, moves or simulations")


@partial(jax.jit, static_argnums=0)
def _begun(game: Game, key: PRNGKeyArray, agent: AlphaZero) -> Training:
    games_key, weights_key = jax.random.split(jax.random.fold_in(key, 0))
    positions, ages = game.start(games_key, agent.games), jnp.zeros(agent.games, jnp.int32)
    learner, values = agent.init(weights_key, positions), jnp.zeros(agent.games)
    state = Training(*learner, positions, ages, values, jnp.int32(0))
    return jax.tree.map(strongly_typed, state)


@partial(jax.jit, static_argnums=0)
def _iterated(
    game: Game, key: PRNGKeyArray, agent: AlphaZero, state: Training
) -> tuple[Training, Signals]:
    play_key, learn_key = jax.random.split(jax.random.fold_in(key, 1 + state.iteration))
    openings = jnp.arange(agent.games) % (agent.random_opening + 1)

    def move(carry: tuple[Positions, Array], key: PRNGKeyArray) -> Any:
        (positions, age), keys = carry, jax.random.split(key, 4)
        chosen, policy = agent.search(keys[0], state.weights, game, positions, explore=True)
        in_earnest = age >= openings
        actions = jnp.where(in_earnest, chosen, random_moves(keys[1], positions))
        after, rewards, signs = game.move(keys[2], positions, actions)
        after = where_rows(signs == 0, game.start(keys[3], agent.games), after)
        seen = positions.observation, positions.legal_action_mask
        lessons = Lessons(*seen, policy, rewards, in_earnest)
        return (after, (age + 1) * (signs != 0)), (lessons, signs)

    keys = jax.random.split(play_key, agent.moves)
    (positions, age), (lessons, signs) = lax.scan(move, (state.positions, state.age), keys)
    seen = positions.observation, positions.legal_action_mask
    last = agent.predict(state.weights, *seen)[1]
    lessons = lessons.replace(result=results_of_moves(lessons.result, signs, last))
    lessons = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), lessons)
    weights, moments, losses = agent.learn(learn_key, state.weights, state.moments, lessons)
    values = agent.predict(weights, *seen)[1].astype(float)
    state = Training(weights, moments, positions, age, values, state.iteration + 1)
    return state, losses | {"games_finished": (signs == 0).sum()}
