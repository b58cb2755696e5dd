"""Functions from results to matplotlib axes. Each draws on `ax`, or on pyplot's current axes."""

from jaxrl_struct.plots.fits import comparison, estimates, matrix, predictions, recovered
from jaxrl_struct.plots.goal_grid import goal_grid, key_mappings
from jaxrl_struct.plots.lattices import lattice
from jaxrl_struct.plots.maps import option, state_values
from jaxrl_struct.plots.option_runs import option_animation, option_timeline, option_use
from jaxrl_struct.plots.summaries import bars, curves, distributions

__all__ = [
    "bars",
    "comparison",
    "curves",
    "distributions",
    "estimates",
    "goal_grid",
    "key_mappings",
    "lattice",
    "matrix",
    "option",
    "option_animation",
    "option_timeline",
    "option_use",
    "predictions",
    "recovered",
    "state_values",
]
