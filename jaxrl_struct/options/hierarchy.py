"""The optimal behavioural hierarchy of a small graph (Solway et al. 2014).

A partition into connected regions has one option for each exit of each region. Its evidence is the
chance that random choices would solve every shortest-path task.
"""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.core import COUNT, Interval, Options
from jaxrl_struct.options.sources import adjacency, as_model
from jaxrl_struct.options.subgoals import errand_options, exits

MAX_NODES, MAX_EDGES = 50, 200
MAX_EXHAUSTIVE_NODES = 10

Labels = tuple[int, ...]


class _Tasks:
    """The unique shortest path between every ordered pair of nodes."""

    def __init__(self, source: Any) -> None:
        links = adjacency(as_model(source))
        count = len(links.indptr) - 1
        if count > MAX_NODES or links.nnz > 2 * MAX_EDGES:
            raise ValueError(
                f"the optimal hierarchy takes up to {MAX_NODES} nodes and {MAX_EDGES} edges, not "
                f"{count:,} and {links.nnz // 2:,}; use bottleneck_options or eigenoptions"
            )
        self.links = links.toarray() > 0
        edges, self.graph = np.argwhere(np.triu(self.links)).tolist(), nx.empty_graph(count)
        # Edge k, in sorted order, has the length 1 + 0.01 × 2⁻ᵏ, here in exact integers.
        for k, edge in enumerate(edges):
            self.graph.add_edge(*edge, weight=(100 << len(edges)) + (1 << len(edges) - k))
        if not nx.is_connected(self.graph):
            raise ValueError("the optimal hierarchy needs a connected graph; join its parts")
        paths = [
            p for _, to in nx.all_pairs_dijkstra_path(self.graph) for p in to.values() if p[1:]
        ]
        self.here = np.concatenate([path[:-1] for path in paths])
        self.after = np.concatenate([path[1:] for path in paths])
        lengths = np.array([len(path) - 1 for path in paths])
        self.path_end = np.repeat(lengths.cumsum(), lengths)
        self.is_first = np.isin(np.arange(len(self.here)), lengths.cumsum() - lengths)
        self.degree = self.links.sum(1)

    def evidence(self, labels: Labels) -> float:
        region, steps = np.array(labels), len(self.here)
        crossing = self.links & (region[:, None] != region)
        exit_count = ((region == np.arange(region.max() + 1)[:, None]) @ crossing).sum(1)
        among_moves, among_all = np.log(self.degree), np.log(self.degree + exit_count[region])

        leaves = region[self.here] != region[self.after]
        next_exit = np.minimum.accumulate(np.where(leaves, np.arange(steps), steps)[::-1])[::-1]
        in_option = next_exit < self.path_end
        begins = self.is_first | np.roll(leaves, 1)
        # An option is called where its piece of the path begins. The last piece is walked.
        weighs_options = begins | (~in_option & crossing.any(1)[self.here])
        cost = among_all[self.here[weighs_options]].sum()
        cost += among_moves[self.here[~in_option & ~weighs_options]].sum()
        # What an option does at a node is found once, for all tasks.
        used = np.zeros_like(self.links)
        used[self.here[in_option], self.after[next_exit[in_option]]] = True
        return -float(cost + used.sum(1) @ among_moves)

    def regions(self, labels: Any) -> Labels:
        """Split groups into their connected parts, numbered in order of first appearance."""
        found = [-1] * len(labels)
        numbers = itertools.count()
        for first in range(len(labels)):
            stack, number = ([first], next(numbers)) if found[first] < 0 else ([], 0)
            while stack:
                found[node := stack.pop()] = number
                stack += [n for n in self.graph[node] if found[n] < 0 and labels[n] == labels[node]]
        return tuple(found)

    def all_partitions(self) -> Iterator[Labels]:
        partitions: list[Labels] = [(0,)]
        for _ in range(1, len(self.links)):
            partitions = [(*p, label) for p in partitions for label in range(max(p) + 2)]
        return (labels for labels in partitions if self.regions(labels) == labels)

    def nearby(self, labels: Labels) -> set[Labels]:
        """Return the partitions that move one node, or merge two regions."""
        changed = [(*labels[:n], -1, *labels[n + 1 :]) for n in range(len(labels))]
        for one, other in self.graph.edges:
            if (a := labels[one]) != (b := labels[other]):
                changed += [(*labels[:n], to, *labels[n + 1 :]) for n, to in ((one, b), (other, a))]
                changed.append(tuple(a if label == b else label for label in labels))
        return set(map(self.regions, set(changed)))


def hierarchy_evidence(source: Any, labels: Any) -> float:
    """Return the log evidence of a partition, given as a region number for each node."""
    tasks = _Tasks(source)
    labels = Interval(integer=True, ranks=(1,))("labels", labels).tolist()
    if len(labels) != len(tasks.links):
        raise ValueError(f"labels must give a region for each of the {len(tasks.links)} nodes")
    if len(set(regions := tasks.regions(labels))) != len(set(labels)):
        raise ValueError("labels has a region that is not connected; number its parts apart")
    return tasks.evidence(regions)


def optimal_hierarchy(source: Any, starts: int = 40, seed: int = 0) -> tuple[NDArray[Any], float]:
    """Return each node's region in the partition with the most evidence, and its log evidence.

    Up to 10 nodes, all partitions are scored. To the limit of 50 nodes and 200 edges, this is the
    best of hill climbs from `starts` random partitions, and may not be the best of all.
    """
    tasks, rng = _Tasks(source), np.random.default_rng(seed)
    evidence, nodes = cache(tasks.evidence), len(tasks.links)

    @cache
    def summit(labels: Labels) -> Labels:
        step = max(sorted(tasks.nearby(labels)), key=evidence)
        return summit(step) if evidence(step) > evidence(labels) else labels

    def around_random_centres() -> Labels:
        centres = rng.choice(nodes, rng.integers(1, nodes // 4 + 2), replace=False).tolist()
        paths = nx.multi_source_dijkstra_path(tasks.graph, centres)
        return tasks.regions([paths[node][0] for node in range(nodes)])

    climbs = (summit(around_random_centres()) for _ in range(int(COUNT("starts", starts))))
    best = max(tasks.all_partitions() if nodes <= MAX_EXHAUSTIVE_NODES else climbs, key=evidence)
    return np.array(best), evidence(best)


def hierarchy_options(
    source: Any, labels: Any = None, discount: float = 0.9, primitives: bool = True
) -> Options:
    """Return the actions, then an option for each exit of each region.

    `labels` gives each state's region, on a graph of any size; by default, the optimal hierarchy.
    """
    model = as_model(source)
    labels, links = (
        np.asarray(optimal_hierarchy(model)[0] if labels is None else labels),
        adjacency(model),
    )
    if labels.shape != model.terminal.shape:
        raise ValueError(f"labels must give a region for each of the {len(model.terminal)} states")
    regions = (np.flatnonzero(labels == label) for label in np.unique(labels))
    errands = [(region, door, region[:0]) for region in regions for door in exits(links, region)]
    return errand_options(model, errands, discount, primitives)
