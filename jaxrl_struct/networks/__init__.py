"""Flax modules that turn a batch of observations into features. Agents add their own heads."""

from jaxrl_struct.networks.commands import CommandNetwork
from jaxrl_struct.networks.patches import convolution
from jaxrl_struct.networks.trees import tree_cell, tree_choices
from jaxrl_struct.networks.trunks import MLP, ConvNet, Recurrent, initial_weights, network_domain

__all__ = [
    "MLP",
    "CommandNetwork",
    "ConvNet",
    "Recurrent",
    "convolution",
    "initial_weights",
    "network_domain",
    "tree_cell",
    "tree_choices",
]
