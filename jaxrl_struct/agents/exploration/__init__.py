"""Agents that explore with a purpose, and the scripts that one of them is measured against."""

from jaxrl_struct.agents.exploration.battle_script import BattleScript
from jaxrl_struct.agents.exploration.rmax import RMax
from jaxrl_struct.agents.exploration.zero_order import ZeroOrder

__all__ = ["BattleScript", "RMax", "ZeroOrder"]
