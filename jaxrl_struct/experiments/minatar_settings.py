"""Each deep agent's settings for each MinAtar game, from `benchmarks/minatar_tuning.py`."""

from collections.abc import Iterable

import xarray as xr

from jaxrl_struct.core import DeepAgent
from jaxrl_struct.experiments.minatar_protocol import AGENTS, GAMES, Table, trained
from jaxrl_struct.experiments.parallel import side_by_side

_FIELDS = {
    "PPO": ("learning_rate", "entropy_weight", "trace_decay", "value_weight"),
    "DQN": ("learning_rate", "epsilon", "target_period", "exploration_steps"),
    "replay option-critic": (
        "learning_rate",
        "epsilon",
        "target_period",
        "exploration_steps",
        "policy_learning_rate",
        "entropy_weight",
        "margin",
    ),
    "A2OC": (
        "learning_rate",
        "entropy_weight",
        "trace_decay",
        "value_weight",
        "deliberation_cost",
        "epsilon",
    ),
    "PPOC": (
        "learning_rate",
        "entropy_weight",
        "trace_decay",
        "value_weight",
        "deliberation_cost",
        "epsilon",
    ),
}
_VALUES: dict[str, dict[str, tuple[float, ...]]] = {
    "Asterix": {
        "PPO": (0.0069, 0.001, 0.81, 0.45),
        "DQN": (0.001, 0.033, 5000, 43000),
        "replay option-critic": (0.00071, 0.0067, 8200, 400000, 0.11, 0.0024, 0.003),
        "A2OC": (0.0069, 0.001, 0.81, 0.45, 0.0082, 0.015),
        "PPOC": (0.0032, 0.0017, 0.7, 0.82, 0.061, 0.055),
    },
    "Breakout": {
        "PPO": (0.01, 0.0049, 0.85, 1.1),
        "DQN": (0.001, 0.033, 5000, 43000),
        "replay option-critic": (0.0029, 0.0045, 690, 190000, 0.003, 0.001, 0.005),
        "A2OC": (0.0015, 0.0029, 0.93, 0.61, 0.005, 0.024),
        "PPOC": (0.0015, 0.0029, 0.93, 0.61, 0.005, 0.024),
    },
    "Freeway": {
        "PPO": (0.0047, 0.014, 0.89, 1.5),
        "DQN": (0.0021, 0.003, 3000, 63000),
        "replay option-critic": (0.001, 0.033, 5000, 43000, 0.06, 0.0055, 0.022),
        "A2OC": (0.0022, 0.0082, 0.73, 0.25, 0.022, 0.13),
        "PPOC": (0.0047, 0.014, 0.89, 1.5, 0.1, 0.01),
    },
    "Seaquest": {
        "PPO": (0.0047, 0.014, 0.89, 1.5),
        "DQN": (0.001, 0.033, 5000, 43000),
        "replay option-critic": (0.001, 0.033, 5000, 43000, 0.06, 0.0055, 0.022),
        "A2OC": (0.0032, 0.0017, 0.7, 0.82, 0.061, 0.055),
        "PPOC": (0.0047, 0.014, 0.89, 1.5, 0.1, 0.01),
    },
    "SpaceInvaders": {
        "PPO": (0.0032, 0.0017, 0.7, 0.82),
        "DQN": (0.00071, 0.0067, 8200, 400000),
        "replay option-critic": (0.00071, 0.0067, 8200, 400000, 0.11, 0.0024, 0.003),
        "A2OC": (0.0032, 0.0017, 0.7, 0.82, 0.061, 0.055),
        "PPOC": (0.0022, 0.0082, 0.73, 0.25, 0.022, 0.13),
    },
}


def tuned(game: str, name: str) -> DeepAgent:
    """Return an agent with its settings for a game."""
    return AGENTS[name].replace(**dict(zip(_FIELDS[name], _VALUES[game][name], strict=True)))


def tuned_runs(names: Iterable[str], quick: bool) -> Table:
    """Return the runs of some agents, by game and name."""

    def train(game: str, name: str) -> xr.Dataset:
        return trained(tuned(game, name), game, quick)

    return side_by_side(train, ["Breakout"] if quick else GAMES, names)
