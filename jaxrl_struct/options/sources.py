"""A model from a task, a graph or experience, and its sparse forms."""

from typing import Any

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jaxrl_struct.core import COUNT, Interval, TabularModel
from jaxrl_struct.envs.world import edges_domain, graph_world

Floats = NDArray[np.float64]


def as_model(source: Any) -> TabularModel:
    """Return a checked model in float64, given one, or a graph as the `Graph` task takes it."""
    if isinstance(source, xr.Dataset | dict):
        raise ValueError("make a model of experience first, with model_from_transitions")
    if hasattr(source, "default_params"):
        raise ValueError("give the task's model, env.model(params), and not the task itself")
    if not isinstance(source, TabularModel):
        moves: Any = graph_world(edges_domain("a source that is no model", source)).moves[..., None]
        source = TabularModel(moves, 1 + 0 * moves, 0 * moves, np.zeros(len(moves), bool))
    successors, probabilities, rewards, terminal = map(np.asarray, jax.tree.leaves(source))
    shapes = {successors.shape, probabilities.shape, rewards.shape}
    if successors.ndim != 3 or len(shapes) > 1 or terminal.shape != successors.shape[:1]:
        raise ValueError("a model needs three arrays [state, action, outcome] and terminal [state]")
    successors = Interval(0, len(terminal) - 1, integer=True, ranks=(3,))("successors", successors)
    sums = probabilities.sum(2, dtype=float, keepdims=True)
    if not ((probabilities >= 0).all() and (np.abs(sums - 1) < 1e-5).all()):
        raise ValueError("a model's probabilities must sum to 1 over each action's outcomes")
    if not np.isfinite(rewards).all():
        raise ValueError("a model's rewards must be finite")
    return TabularModel(
        successors, probabilities / sums, rewards.astype(float), terminal.astype(bool)
    )


def model_from_transitions(experience: Any, num_states: int, num_actions: int) -> TabularModel:
    """Count a model from experience. An action never tried stays put, for the worst reward seen.

    `experience` is a sweep or a run that recorded `observation`, `action` and `next_observation`,
    or a dict of such arrays. Rewards by step and `terminated` are used if it has them.
    """
    names = ("observation", "action", "next_observation")
    for name in (name for name in names if name not in experience):
        raise ValueError(f"the experience lacks {name}; run it with record={list(names)}")
    if len({np.shape(experience[name]) for name in names}) > 1:
        raise ValueError(f"{', '.join(names)} must have one shape, with one integer for each step")
    real = ~np.isnan(np.asarray(experience["action"], float))  # sweeps pad their shorter runs

    def column(name: str) -> Any:
        return np.asarray(experience[name])[real] if name in experience else np.zeros(real.sum())

    states, actions = int(COUNT("num_states", num_states)), int(COUNT("num_actions", num_actions))
    here, action, after = (
        Interval(0, size - 1, integer=True, ranks=(1,))(name, column(name)).astype(np.int64)
        for name, size in zip(names, (states, actions, states), strict=True)
    )
    seen, which, counts = np.unique(
        (here * actions + action) * states + after, return_inverse=True, return_counts=True
    )
    move, successor = np.divmod(seen, states)
    place = move, np.arange(len(seen)) - np.searchsorted(move, move)
    shape = states * actions, place[1].max(initial=0) + 1
    successors = np.repeat(np.arange(states), actions * shape[1]).reshape(shape)
    # The `reward` of `simulate` is by step, but that of a sweep is by episode.
    earned = column(
        "reward" if isinstance(experience, dict) and "reward" in experience else "step_reward"
    )
    tally, rewards = np.zeros(shape), np.full(shape, earned.min(initial=0), float)
    successors[place], tally[place] = successor, counts
    rewards[place] = np.bincount(which, earned) / counts
    tally[~tally.any(1), 0] = 1
    successors, probabilities, rewards = (
        x.reshape(states, actions, -1) for x in (successors, tally / tally.sum(1)[:, None], rewards)
    )
    return as_model(
        TabularModel(
            successors,
            probabilities,
            rewards,
            np.isin(np.arange(states), after[column("terminated") > 0]),
        )
    )


def transition_matrix(model: TabularModel) -> csr_array:
    """Return P as a sparse matrix [state × action, next state]."""
    states, actions, outcomes = model.successors.shape
    rows = np.repeat(np.arange(states * actions), outcomes)
    entries = np.ravel(model.probabilities), (rows, np.ravel(model.successors))
    matrix = csr_array(entries, shape=(states * actions, states))
    matrix.eliminate_zeros()
    return matrix


def adjacency(model: TabularModel) -> csr_array:
    """Return a symmetric matrix with 1 between different states that one step can join."""
    move, after = transition_matrix(model).nonzero()
    here, states = move // model.successors.shape[1], len(model.terminal)
    links = csr_array(((here != after) * 1.0, (here, after)), shape=(states, states))
    return csr_array((links + links.T) > 0, dtype=float)


def states_domain(name: str, value: Any, model: TabularModel) -> NDArray[np.int32]:
    """Read one state's number, a list of them, or a mask over all states."""
    if isinstance(value, tuple):
        raise ValueError(
            f"{name} takes a state's number or a list of them; for a cell, look that up in "
            "env.world(params).states[row, column]"
        )
    value, states = np.asarray(value), len(model.terminal)
    if value.dtype == bool and value.shape == (states,):
        value = np.flatnonzero(value)
    return np.unique(Interval(0, states - 1, integer=True, ranks=(0, 1))(name, value))
