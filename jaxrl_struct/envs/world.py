"""States and moves, read from a drawn map or from a graph, and the rules by which moves slip."""

import dataclasses
import os
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

MAX_STATES = 1_000_000
MAX_MOVES = 50_000_000  # states × actions × slip outcomes
SLIP_RULES = ("direction", "neighbour", "extra_step")

_WALLS, _FLOORS, _MARKS = "#w", ". ", "GSgC"
STEPS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])  # up, down, left, right

Ints = NDArray[np.int32]


@dataclasses.dataclass(frozen=True, eq=False)
class World:
    """`moves[state, action]` is the state that an action aims for: the same one if blocked."""

    moves: Ints

    @cached_property
    def neighbours(self) -> tuple[Ints, Ints]:
        """Each state's open moves, first in its row, and their count; itself if it has none."""
        blocked = self.moves == np.arange(len(self.moves))[:, None]
        ordered = np.take_along_axis(self.moves, np.argsort(blocked, axis=1, kind="stable"), 1)
        return ordered, np.maximum((~blocked).sum(1), 1).astype(np.int32)

    @lru_cache(maxsize=8)  # noqa: B019
    def outcomes(self, rule: str) -> tuple[Ints, Ints]:
        """Return the aim and then the equally likely slips of each move, and the slips' count."""
        (states, actions), (near, count) = self.moves.shape, self.neighbours
        _require_room(states, actions, actions + 1)
        here = np.broadcast_to(np.arange(states)[:, None], (states, actions))
        if rule == "direction":
            others = (np.arange(actions)[:, None] + np.arange(1, max(actions, 2))) % actions
            slips, counts = self.moves[:, others], np.full(here.shape, others.shape[1])
        elif rule == "neighbour":
            slips, counts = near[here], count[here]
        else:
            blocked = self.moves == here
            slips = np.where(blocked[..., None], here[..., None], near[self.moves])
            counts = count[self.moves]
        return np.dstack([self.moves, slips]), counts.astype(np.int32)


@dataclasses.dataclass(frozen=True, eq=False)
class DrawnWorld(World):
    """A grid. Its open cells are the states, numbered row by row.

    Attributes:
        cells: Each state's (row, column).
        states: The state at each (row, column), or −1 at a wall.
        marks: Each state's character on the map.
        directions: The row of `STEPS` that each action takes, in each state or in all.
    """

    cells: Ints
    states: Ints
    marks: NDArray[np.str_]
    directions: Any = (0, 1, 2, 3)

    def marked(self, mark: str) -> Ints:
        """Return the states drawn with `mark`."""
        return np.flatnonzero(self.marks == mark).astype(np.int32)

    @property
    def doorways(self) -> Ints:
        """The states that have walls on two opposite sides and are open on the other two."""
        up, down, left, right = (self.moves != np.arange(len(self.moves))[:, None]).T
        return np.flatnonzero((up == down) & (left == right) & (up != left)).astype(np.int32)


def map_domain(name: str, value: Any) -> str:
    """Read a map from text, a list of rows or a `Path`, and return it as clean text."""
    if isinstance(value, os.PathLike):
        try:
            value = Path(value).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise ValueError(f"{name} must be a readable file of UTF-8 text: {error}") from None
    elif isinstance(value, list | tuple | np.ndarray):
        with suppress(TypeError):
            value = "\n".join("".join(row).rstrip("\r\n") for row in value)
    if not isinstance(value, str):
        raise ValueError(f"{name} must be text, a list of rows or a Path, not {value!r}")
    return _cleaned(name, value)


@lru_cache(maxsize=16)
def _cleaned(name: str, text: str) -> str:
    if len(text) > 8 * MAX_STATES:
        raise ValueError(f"{name} is too long; the limit is {MAX_STATES:,} cells")
    text = text.removeprefix("\ufeff").replace("\xa0", " ")
    rows = [row.strip() for row in text.strip().splitlines()]
    if not rows:
        raise ValueError(f"{name} is empty")
    for number, row in enumerate(rows):
        for symbol in sorted(set(row) - {*_WALLS, *_FLOORS, *_MARKS}, key=row.index):
            raise ValueError(
                f"{name} has {symbol!r} in row {number}, column {row.index(symbol)}; use # or w "
                "for a wall, . or a space for floor, G for the goal, and S, g or C"
                + ("; give a file as a pathlib.Path" if len(rows) == 1 else "")
            )
        if len(row) != len(rows[0]):
            raise ValueError(
                f"{name} has ragged rows: row {number} has {len(row)} cells, but row 0 has "
                f"{len(rows[0])}; make them equal, and draw floor at a row's ends as '.'"
            )
    drawn = "\n".join(rows)
    if " " in drawn and ("." in drawn or any({row[0], row[-1]} - {*_WALLS} for row in rows)):
        raise ValueError(
            f"{name} has spaces that could be floor or padding; draw all floor as '.', with no "
            "spaces between cells"
        )
    if len(rows) * len(rows[0]) > MAX_STATES:
        raise ValueError(f"{name} is too large; the limit is {MAX_STATES:,} cells")
    return drawn.replace("w", "#").replace(" ", ".")


@lru_cache(maxsize=16)
def drawn_world(text: str) -> DrawnWorld:
    """Return the world of a map. Beyond its edges are walls."""
    symbols = np.array([list(row) for row in map_domain("map", text).splitlines()])
    is_open = symbols != "#"
    cells = np.argwhere(is_open).astype(np.int32)
    states = np.where(is_open, is_open.cumsum().reshape(is_open.shape) - 1, -1).astype(np.int32)
    rows, columns = np.moveaxis(cells[:, None] + STEPS + 1, -1, 0)
    aims = np.pad(states, 1, constant_values=-1)[rows, columns]
    moves = np.where(aims < 0, np.arange(len(cells))[:, None], aims).astype(np.int32)
    return DrawnWorld(moves, cells, states, symbols[is_open])


@dataclasses.dataclass(frozen=True, eq=False)
class GraphWorld(World):
    """A graph. `states` numbers its nodes; action k leads to a node's k-th neighbour, if any."""

    states: dict[Any, int]


@dataclasses.dataclass(frozen=True)
class Edges:
    """Pairs of nodes, in the order given, each passable both ways unless `directed`."""

    pairs: tuple[tuple[Any, Any], ...]
    directed: bool = False


def edges_domain(name: str, value: Any) -> Edges:
    """Read pairs of nodes, or a networkx graph."""
    if isinstance(value, Edges):
        return value
    value = nx.DiGraph(value) if isinstance(value, dict) else value  # each node's neighbours
    is_graph = isinstance(value, nx.Graph)
    try:
        pairs = tuple((_label(a), _label(b)) for a, b in (value.edges() if is_graph else value))
    except TypeError, ValueError:
        raise ValueError(
            f"{name} must be pairs of nodes, or a networkx graph; "
            "a node is a number, a name or a tuple"
        ) from None
    if not pairs:
        raise ValueError(f"{name} must hold at least one pair of nodes")
    for node in nx.isolates(value) if is_graph else ():
        raise ValueError(f"{name} leaves the node {node!r} with no edge; join or remove it")
    return Edges(pairs, is_graph and value.is_directed())


@lru_cache(maxsize=16)
def graph_world(edges: Edges) -> GraphWorld:
    """Return the world of a graph, with its nodes numbered in sorted order."""
    graph = (nx.DiGraph if edges.directed else nx.Graph)(list(edges.pairs))
    nodes = sorted(graph, key=_in_order)
    states = {node: state for state, node in enumerate(nodes)}
    actions = max(len(graph[node]) for node in nodes)
    _require_room(len(nodes), actions, 1)
    moves = np.repeat(np.arange(len(nodes), dtype=np.int32)[:, None], actions, axis=1)
    for node, state in states.items():
        moves[state, : len(graph[node])] = sorted(states[other] for other in graph[node])
    return GraphWorld(moves, states)


def _require_room(states: int, actions: int, outcomes: int) -> None:
    if (entries := states * actions * outcomes) > MAX_MOVES:
        raise ValueError(
            f"edges gives {states:,} nodes with up to {actions:,} neighbours, which needs "
            f"{entries:,} moves and slips; the limit is {MAX_MOVES:,}"
        )


def _label(node: Any) -> Any:
    node = node.tolist() if isinstance(node, np.ndarray | np.generic) else node
    if isinstance(node, list | tuple):
        return tuple(map(_label, node))
    if not isinstance(node, str | int | float) or node != node:
        raise TypeError(node)
    return node


def _in_order(node: Any) -> tuple[Any, ...]:
    """Sort numbers, then names, then tuples."""
    return (2, *map(_in_order, node)) if isinstance(node, tuple) else (isinstance(node, str), node)
