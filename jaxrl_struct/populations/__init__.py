"""Populations that evolve. Each is a pure function of a key and its settings, for `map_runs`."""

from jaxrl_struct.populations.ethnocentrism import STRATEGIES, Ethnocentrism, evolve, outcome

__all__ = ["STRATEGIES", "Ethnocentrism", "evolve", "outcome"]
