"""Fitting models to people's choices: estimates, comparison, recovery and regressors."""

from jaxrl_struct.fitting.comparison import compare, model_frequencies
from jaxrl_struct.fitting.cross_validation import cross_validate
from jaxrl_struct.fitting.density import Density, log_density
from jaxrl_struct.fitting.estimation import Fit, fit
from jaxrl_struct.fitting.hierarchical import HierarchicalFit, fit_hierarchical
from jaxrl_struct.fitting.reading.encoding import codebook
from jaxrl_struct.fitting.reading.trial_table import TrialTable, read_trials
from jaxrl_struct.fitting.recovery import Recovery, recover
from jaxrl_struct.fitting.signals import regressors
from jaxrl_struct.fitting.simulation import predictive_check, simulate_trials
from jaxrl_struct.fitting.uncertainty import profile_intervals, standard_errors
from jaxrl_struct.fitting.writing import write_table

__all__ = [
    "Density",
    "Fit",
    "HierarchicalFit",
    "Recovery",
    "TrialTable",
    "codebook",
    "compare",
    "cross_validate",
    "fit",
    "fit_hierarchical",
    "log_density",
    "model_frequencies",
    "predictive_check",
    "profile_intervals",
    "read_trials",
    "recover",
    "regressors",
    "simulate_trials",
    "standard_errors",
    "write_table",
]
