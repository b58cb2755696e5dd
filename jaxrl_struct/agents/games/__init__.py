"""Learners of two-player games."""

from jaxrl_struct.agents.games.alphazero import AlphaZero, Lessons

__all__ = ["AlphaZero", "Lessons"]
