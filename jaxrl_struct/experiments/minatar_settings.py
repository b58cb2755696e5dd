"""Each deep agent's settings for each MinAtar game, from `benchmarks/minatar_tuning.py`."""

from collections.abc import Iterable
from typing import Any

import xarray as xr

from jaxrl_struct.experiments.minatar_protocol import AGENTS, GAMES, Table, trained
from jaxrl_struct.experiments.parallel import side_by_side

# fmt: off
TUNED: dict[str, dict[str, Any]] = {}
# fmt: on


def tuned_runs(names: Iterable[str], quick: bool) -> Table:
    """Return the runs of some agents, by game and name."""

    def train(game: str, name: str) -> xr.Dataset:
        return trained(AGENTS[name].replace(**TUNED[game][name]), game, quick)

    return side_by_side(train, ["Breakout"] if quick else GAMES, names)
