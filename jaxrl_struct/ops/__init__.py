"""Stateless mathematics on one agent's arrays. Compose it under your own jit, vmap and grad."""

from jaxrl_struct.core.small import draw, softmax
from jaxrl_struct.ops.addressing import (
    by_allocation,
    by_content,
    linked,
    recalled,
    shifted,
    written,
)
from jaxrl_struct.ops.bit_grids import bit_planes, grid_of, seen_at
from jaxrl_struct.ops.boolean import boolean_program, truth_of
from jaxrl_struct.ops.choice import (
    draw_epsilon_greedy,
    epsilon_greedy,
    falling_epsilon,
)
from jaxrl_struct.ops.crp import crp_log_prior, crp_log_weight, crp_probabilities
from jaxrl_struct.ops.estimators import (
    goal_estimate,
    goal_log_likelihood,
    key_estimate,
    mapping_log_likelihood,
    mapping_log_likelihood_gain,
    reward_estimate,
    reward_log_likelihood,
    reward_log_likelihood_gain,
)
from jaxrl_struct.ops.guessing import crp_guessing_cost, independence_benefit
from jaxrl_struct.ops.information import (
    conditional_entropy,
    mapping_divergence,
    mutual_information,
    reward_divergence,
)
from jaxrl_struct.ops.mixtures import log_mixture, log_softmax, softmax_mixture
from jaxrl_struct.ops.partitions import (
    best_partition,
    best_partition_scores,
    best_splits,
    best_subset,
    subset_members,
    subset_sums,
)
from jaxrl_struct.ops.planning import arrival_values
from jaxrl_struct.ops.regression import standardised, unique_part
from jaxrl_struct.ops.returns import clipped_surrogate, lambda_returns, termination_loss
from jaxrl_struct.ops.temporal_difference import (
    log_softmax_slope,
    option_arrival_value,
    reinforced,
    td_target,
)

__all__ = [
    "arrival_values",
    "best_partition",
    "best_partition_scores",
    "best_splits",
    "best_subset",
    "bit_planes",
    "boolean_program",
    "by_allocation",
    "by_content",
    "clipped_surrogate",
    "conditional_entropy",
    "crp_guessing_cost",
    "crp_log_prior",
    "crp_log_weight",
    "crp_probabilities",
    "draw",
    "draw_epsilon_greedy",
    "epsilon_greedy",
    "falling_epsilon",
    "goal_estimate",
    "goal_log_likelihood",
    "grid_of",
    "independence_benefit",
    "key_estimate",
    "lambda_returns",
    "linked",
    "log_mixture",
    "log_softmax",
    "log_softmax_slope",
    "mapping_divergence",
    "mapping_log_likelihood",
    "mapping_log_likelihood_gain",
    "mutual_information",
    "option_arrival_value",
    "recalled",
    "reinforced",
    "reward_divergence",
    "reward_estimate",
    "reward_log_likelihood",
    "reward_log_likelihood_gain",
    "seen_at",
    "shifted",
    "softmax",
    "softmax_mixture",
    "standardised",
    "subset_members",
    "subset_sums",
    "td_target",
    "termination_loss",
    "truth_of",
    "unique_part",
    "written",
]
