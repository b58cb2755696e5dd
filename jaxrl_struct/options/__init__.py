"""Building, discovering and planning with options. Exact, sparse, and on the host in float64."""

from jaxrl_struct.core import Options
from jaxrl_struct.options.bottlenecks import betweenness, bottleneck_options, bottlenecks
from jaxrl_struct.options.eigen import eigenoptions, laplacian_eigenvectors
from jaxrl_struct.options.hierarchy import hierarchy_evidence, hierarchy_options, optimal_hierarchy
from jaxrl_struct.options.models import OptionModels
from jaxrl_struct.options.planning import (
    Plan,
    diffusion_time,
    evaluate,
    interrupted,
    value_iteration,
    value_sweeps,
)
from jaxrl_struct.options.sources import as_model, model_from_transitions
from jaxrl_struct.options.subgoals import doorway_options, subgoal_option

__all__ = [
    "OptionModels",
    "Options",
    "Plan",
    "as_model",
    "betweenness",
    "bottleneck_options",
    "bottlenecks",
    "diffusion_time",
    "doorway_options",
    "eigenoptions",
    "evaluate",
    "hierarchy_evidence",
    "hierarchy_options",
    "interrupted",
    "laplacian_eigenvectors",
    "model_from_transitions",
    "optimal_hierarchy",
    "subgoal_option",
    "value_iteration",
    "value_sweeps",
]
