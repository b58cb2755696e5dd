"""Navigation on any graph."""

import dataclasses
from typing import Any

import jax.numpy as jnp

from jaxrl_struct.core import static
from jaxrl_struct.envs.navigation import Navigation, NavigationParams, Places
from jaxrl_struct.envs.world import Edges, GraphWorld, edges_domain, graph_world


def _nodes_domain(name: str, value: Any) -> Any:
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        raise ValueError(f"{name} must be a list of nodes, such as [{value!r}]")
    return list(value)


class GraphParams(NavigationParams):
    """A graph and its places, given by their nodes' own labels.

    Attributes:
        edges: Pairs of nodes, each passable both ways, or a networkx graph, which may be directed.
        goal: By default the last node in sorted order.
    """

    edges: Edges = static(((0, 1), (1, 2)), edges_domain)
    goal: Any = static(None)
    starts: Any = static((), _nodes_domain)
    later_goals: Any = static((), _nodes_domain)
    slip_probability: float = 0.0


@dataclasses.dataclass(frozen=True)
class Graph(Navigation):
    """Find the goal on any graph. Action k moves to the k-th neighbour, if there is one."""

    defaults = GraphParams()

    def world(self, params: GraphParams) -> GraphWorld:
        return graph_world(edges_domain("edges", params.edges))

    def name_of(self, state: int, params: GraphParams) -> str:
        return repr(list(self.world(params).states)[state])

    def places(self, params: GraphParams, xp: Any = jnp) -> Places:
        known = self.world(params).states

        def states(name: str, nodes: Any) -> Any:
            for node in (node for node in nodes if node not in known):
                raise ValueError(f"{name} has {node!r}, which is not a node; pick one from edges")
            return xp.asarray([known[node] for node in nodes], xp.int32)

        goal = next(reversed(known)) if params.goal is None else params.goal
        return Places(
            states("goal", [goal])[0],
            states("starts", params.starts),
            states("later_goals", params.later_goals),
        )
