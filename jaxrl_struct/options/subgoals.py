"""Options that head for a subgoal."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from jaxrl_struct.core import Options, TabularModel
from jaxrl_struct.options.iteration import checked_discount, last, nearly_best, sweeps
from jaxrl_struct.options.sources import (
    Floats,
    adjacency,
    as_model,
    states_domain,
    transition_matrix,
)

MAX_OPTION_ENTRIES = 100_000_000  # states × options × actions

States = NDArray[Any]
Errand = tuple[States, Any, States]
"""A region, its target, and the states outside it where the option may also start."""


def subgoal_option(source: Any, target: Any, region: Any = None, discount: float = 0.9) -> Options:
    """Return an option that starts and runs in `region`, by default anywhere, to reach `target`.

    Each is a state, a list of states or a mask. The policy is greedy for a pseudo-reward of 1 at
    the target, and 0 wherever else the option leaves the region. The task's own goal is ignored.
    """
    model = as_model(source)
    target = states_domain("target", target, model)
    region = np.arange(len(model.terminal)) if region is None else region
    region = np.setdiff1d(states_domain("region", region, model), target)
    option = errand_options(model, [(region, target, region[:0])], discount, primitives=False)
    if not len(option):
        raise ValueError("the target cannot be reached within region; give one next to it")
    return option


def doorway_options(
    source: Any, doorways: Any, discount: float = 0.9, primitives: bool = True
) -> Options:
    """Return the actions, then an option from each room to each of its doorways.

    The rooms are what is left connected without the doorways. An option starts in its room, or at
    the room's other doorways, and stops on leaving the room.
    """
    model = as_model(source)
    rooms = rooms_between(adjacency(model), states_domain("doorways", doorways, model))
    errands = [(room, door, doors[doors != door]) for room, doors in rooms for door in doors]
    return errand_options(model, errands, discount, primitives)


def rooms_between(links: csr_array, doorways: States) -> list[tuple[States, States]]:
    """Return each connected region that is left without `doorways`, and the doorways beside it."""
    inner = np.setdiff1d(np.arange(links.shape[0]), doorways)  # type: ignore[index]
    labels = connected_components(links[inner][:, inner], directed=False)[1]
    rooms = np.split(inner[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
    return [(room, exits(links, room)) for room in rooms]


def exits(links: csr_array, region: States) -> States:
    """Return the states outside a region that are next to it."""
    return np.setdiff1d(links[region].indices, region)


def blank_options(model: TabularModel, count: int) -> Options:
    """Return options that start nowhere and stop everywhere, to fill in."""
    states, actions = model.successors.shape[:2]
    if states * count * actions > MAX_OPTION_ENTRIES:
        raise ValueError(
            f"{count:,} options on {states:,} states are too many; states × options × actions may "
            f"be at most {MAX_OPTION_ENTRIES:,}"
        )
    policy, shape = np.zeros((states, count, actions), np.float32), (states, count)
    policy[..., 0] = 1
    return Options(
        np.zeros(shape, bool), policy, np.ones(shape, np.float32), np.zeros(shape), np.zeros(shape)
    )


def with_primitives(options: Options, primitives: bool) -> Options:
    """Return the options, after the primitive actions if those are wanted."""
    return Options.actions(*options.policy.shape[::2]) + options if primitives else options


def errand_options(
    model: TabularModel, errands: Iterable[Errand], discount: float, primitives: bool
) -> Options:
    """Return an option for each errand whose target can be reached."""
    errands, discount = list(errands), checked_discount(discount, may_be_one=False)
    matrix, options = transition_matrix(model), blank_options(model, len(errands))
    for option, (region, target, also) in enumerate(errands):
        starts = np.append(region, also)
        q, arriving = _towards(matrix, starts, len(region), target, discount)
        can_arrive = q.max(1) > 0  # elsewhere, as past a one-way edge, it would run for ever
        options.initiation[starts, option] = can_arrive
        options.termination[region, option] = ~can_arrive[: len(region)]
        options.policy[starts, option] = np.eye(q.shape[1])[nearly_best(q).argmax(1)]
        options.pseudo_values[starts, option] = q.max(1)
        options.pseudo_targets[:, option] = arriving
    return with_primitives(options[options.initiation.any(0)], primitives)


def _towards(
    matrix: csr_array, starts: States, inside: int, target: Any, discount: float
) -> tuple[Floats, Floats]:
    """Return Q at the starts, of which the first are `inside` the region, and γ V everywhere."""
    moves, states = matrix.shape  # type: ignore[misc]
    actions, arriving = moves // states, np.zeros(states)
    arriving[target] = discount
    leaving = matrix[(starts[:, None] * actions + np.arange(actions)).ravel()]
    paid, within = leaving @ arriving, discount * leaving[:, starts[:inside]]

    def action_values(values: Floats) -> Floats:
        return (paid + within @ values).reshape(-1, actions)

    values = last(sweeps(lambda v: action_values(v).max(1)[:inside], np.zeros(inside)))
    arriving[starts[:inside]] = discount * values
    return action_values(values), arriving
