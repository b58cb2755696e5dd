"""Subgoals at the states that many shortest paths pass through."""

from typing import Any

import networkx as nx
import numpy as np
from scipy.sparse import csr_array

from jaxrl_struct.core import COUNT, Options
from jaxrl_struct.options.iteration import TIE
from jaxrl_struct.options.sources import Floats, adjacency, as_model
from jaxrl_struct.options.subgoals import States, errand_options, exits, rooms_between

_EXACT_STATES, _SAMPLES = 1000, 500


def betweenness(source: Any, samples: int | None = None, seed: int = 0) -> Floats:
    """Return, for each state, the summed share of other pairs' shortest paths that pass it.

    It is estimated from the paths out of `samples` random states. By default that is all of them
    up to 1,000 states, and 500 beyond. Every link counts as two-way and of length 1.
    """
    links = adjacency(as_model(source))
    graph = nx.Graph(nx.from_scipy_sparse_array(links, edge_attribute=None))  # type: ignore[arg-type]
    if samples is None:
        samples = len(graph) if len(graph) <= _EXACT_STATES else _SAMPLES
    sampled = int(COUNT("samples", samples)) if samples < len(graph) else None
    scores = nx.betweenness_centrality(graph, sampled, normalized=False, seed=seed)
    return np.array([scores[state] for state in range(len(graph))])


def bottlenecks(source: Any, count: int = 32, samples: int | None = None, seed: int = 0) -> States:
    """Return up to `count` local maxima of betweenness, highest first.

    A maximum is above some neighbour and below none, so both ends of a bridge count.
    """
    model, count = as_model(source), int(COUNT("count", count))
    scores, (here, there) = betweenness(model, samples, seed), adjacency(model).nonzero()
    lead = scores[here] - scores[there]
    margin = TIE * scores.max()
    peaks = np.setdiff1d(here[lead > margin], here[lead < -margin])
    return peaks[np.argsort(-scores[peaks].round(6), kind="stable")][:count]


def bottleneck_options(
    source: Any,
    count: int = 32,
    discount: float = 0.9,
    primitives: bool = True,
    samples: int | None = None,
    seed: int = 0,
) -> Options:
    """Return the actions, then an option to each of the `bottlenecks`.

    It starts wherever its subgoal can be reached without passing another, and stops at any of them.
    """
    model = as_model(source)
    links: csr_array = adjacency(model)
    subgoals = bottlenecks(model, count, samples, seed)
    rooms, errands = rooms_between(links, subgoals), []
    for subgoal in subgoals:
        region = np.concatenate(
            [subgoals[:0], *(room for room, doors in rooms if subgoal in doors)]
        )
        errands.append((region, subgoal, exits(links, np.append(region, subgoal))))
    return errand_options(model, errands, discount, primitives)
