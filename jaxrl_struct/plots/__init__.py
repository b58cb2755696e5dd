"""Functions from results to matplotlib axes. Each draws on `ax`, or on pyplot's current axes."""

from jaxrl_struct.plots.goal_grid import goal_grid, key_mappings
from jaxrl_struct.plots.maps import option, state_values
from jaxrl_struct.plots.summaries import curves, distributions

__all__ = ["curves", "distributions", "goal_grid", "key_mappings", "option", "state_values"]
