"""Stateless mathematics on one agent's arrays. Compose it under your own jit, vmap and grad."""

from jaxrl_struct.core.small import draw, softmax
from jaxrl_struct.ops.crp import crp_log_prior, crp_log_weight, crp_probabilities
from jaxrl_struct.ops.estimators import (
    key_estimate,
    mapping_log_likelihood,
    mapping_log_likelihood_gain,
    reward_estimate,
    reward_log_likelihood,
    reward_log_likelihood_gain,
)
from jaxrl_struct.ops.information import mapping_divergence, reward_divergence
from jaxrl_struct.ops.partitions import (
    best_partition,
    best_partition_scores,
    best_splits,
    best_subset,
    subset_members,
    subset_sums,
)
from jaxrl_struct.ops.planning import arrival_values

__all__ = [
    "arrival_values",
    "best_partition",
    "best_partition_scores",
    "best_splits",
    "best_subset",
    "crp_log_prior",
    "crp_log_weight",
    "crp_probabilities",
    "draw",
    "key_estimate",
    "mapping_divergence",
    "mapping_log_likelihood",
    "mapping_log_likelihood_gain",
    "reward_divergence",
    "reward_estimate",
    "reward_log_likelihood",
    "reward_log_likelihood_gain",
    "softmax",
    "subset_members",
    "subset_sums",
]
