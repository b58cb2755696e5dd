"""Compositional context clustering (Franklin & Frank 2018)."""

from jaxrl_struct.agents.clustering.clustered import IndependentClustering, JointClustering
from jaxrl_struct.agents.clustering.meta import MetaClustering
from jaxrl_struct.agents.clustering.model_based import FlatModelBased

__all__ = ["FlatModelBased", "IndependentClustering", "JointClustering", "MetaClustering"]
