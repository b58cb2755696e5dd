"""Eigenoptions (Machado, Bellemare & Bowling 2017)."""

from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import eigsh

from jaxrl_struct.core import COUNT, Options
from jaxrl_struct.options.iteration import TIE, checked_discount, last, nearly_best, sweeps
from jaxrl_struct.options.sources import Floats, adjacency, as_model, transition_matrix
from jaxrl_struct.options.subgoals import blank_options, with_primitives


def laplacian_eigenvectors(source: Any, count: int) -> tuple[Floats, Floats]:
    """Return the lowest eigenvalues of I − D^−½ W D^−½, and their vectors [state, count].

    They are those of the largest connected part, and 0 elsewhere, as at states never visited. Each
    vector's last clearly nonzero entry is positive.
    """
    links, count = adjacency(as_model(source)), int(COUNT("count", count))
    labels = connected_components(links, directed=False)[1]
    part = np.flatnonzero(labels == np.bincount(labels).argmax())
    if count > len(part):
        raise ValueError(
            f"count is too large: {len(part)} connected states have as many eigenvectors, "
            f"and {2 * len(part) - 2} eigenoptions"
        )
    matrix: Any = laplacian(links[part][:, part], normed=True)
    if 2 * count >= len(part):
        values, found = np.linalg.eigh(matrix.toarray())
    else:
        start = np.random.default_rng(0).normal(size=len(part))
        values, found = eigsh(matrix.tocsc(), count, sigma=-1e-6, v0=start)
    lowest = np.argsort(values)[:count]
    found = found[:, lowest]
    final = len(part) - 1 - (np.abs(found[::-1]) > TIE).argmax(0)
    vectors = np.zeros((len(labels), count))
    vectors[part] = found * np.sign(found[final, np.arange(count)])
    return values[lowest], vectors


def eigenoptions(
    source: Any, count: int = 8, discount: float = 0.9, primitives: bool = True
) -> Options:
    """Return the actions, then `count` options: each eigenvector after the first, with both signs.

    An option maximises the pseudo-rewards e(s′) − e(s). It stops where no move is worth anything,
    and may start anywhere else.
    """
    model, discount = as_model(source), checked_discount(discount, may_be_one=False)
    options, matrix = blank_options(model, int(COUNT("count", count))), transition_matrix(model)
    vectors = laplacian_eigenvectors(model, 1 + (count + 1) // 2)[1]
    states, actions = model.successors.shape[:2]
    by_action = matrix[np.arange(states * actions).reshape(states, actions).T.ravel()]
    for option in range(count):
        height = (-1) ** option * vectors[:, 1 + option // 2]

        def action_values(values: Floats, height: Floats = height) -> Floats:
            return (by_action @ (height + discount * values)).reshape(actions, states) - height

        values = last(sweeps(lambda v: action_values(v).max(0, initial=0), np.zeros(states), 1e-14))
        q = action_values(values)
        goes_on = q.max(0) > TIE
        options.initiation[:, option], options.termination[:, option] = goes_on, ~goes_on
        options.policy[:, option] = np.eye(actions)[nearly_best(q, axis=0).argmax(0)]
        options.pseudo_values[:, option] = height + values
        options.pseudo_targets[:, option] = height + discount * values
    return with_primitives(options, primitives)
