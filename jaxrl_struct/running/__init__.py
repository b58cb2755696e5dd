"""The only loops: one simulated run, one replayed run, and sweeps of many."""

from jaxrl_struct.running.conformance import check_agent, check_environment
from jaxrl_struct.running.deep.transplanting import transplant
from jaxrl_struct.running.failures import FailedRunsError
from jaxrl_struct.running.hidden import first_states
from jaxrl_struct.running.history import History
from jaxrl_struct.running.mapping import map_runs
from jaxrl_struct.running.matches import Player
from jaxrl_struct.running.replaying import replay
from jaxrl_struct.running.self_playing import self_play
from jaxrl_struct.running.simulation import simulate
from jaxrl_struct.running.states import final_state
from jaxrl_struct.running.storage import save
from jaxrl_struct.running.stores.loading import load
from jaxrl_struct.running.sweeping import sweep
from jaxrl_struct.running.training import train

__all__ = [
    "FailedRunsError",
    "History",
    "Player",
    "check_agent",
    "check_environment",
    "final_state",
    "first_states",
    "load",
    "map_runs",
    "replay",
    "save",
    "self_play",
    "simulate",
    "sweep",
    "train",
    "transplant",
]
