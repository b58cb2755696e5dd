"""Reproductions of papers. Each module has the settings, claims and figures of one, in `run`."""

from jaxrl_struct.experiments.catalogue import EXPERIMENTS, reproduce
from jaxrl_struct.experiments.report import Claim, Report

__all__ = ["EXPERIMENTS", "Claim", "Report", "reproduce"]
