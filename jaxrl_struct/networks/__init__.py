"""Flax modules that turn a batch of observations into features. Agents add their own heads."""

from jaxrl_struct.networks.autoencoder import PatchAutoencoder
from jaxrl_struct.networks.commands import CommandNetwork
from jaxrl_struct.networks.interactions import InteractionNetwork
from jaxrl_struct.networks.memory import DNCCell, NTMCell
from jaxrl_struct.networks.patches import convolution
from jaxrl_struct.networks.programmable import ProgrammableNetwork
from jaxrl_struct.networks.progressive import Progressive
from jaxrl_struct.networks.relations import RelationNetwork
from jaxrl_struct.networks.sentences import (
    InferSent,
    SelfAttentive,
    WordEncoder,
    WordPointer,
    WordSlots,
    attention_penalty,
)
from jaxrl_struct.networks.trees import tree_cell, tree_choices
from jaxrl_struct.networks.trunks import MLP, ConvNet, Recurrent, initial_weights, network_domain

__all__ = [
    "MLP",
    "CommandNetwork",
    "ConvNet",
    "DNCCell",
    "InferSent",
    "InteractionNetwork",
    "NTMCell",
    "PatchAutoencoder",
    "ProgrammableNetwork",
    "Progressive",
    "Recurrent",
    "RelationNetwork",
    "SelfAttentive",
    "WordEncoder",
    "WordPointer",
    "WordSlots",
    "attention_penalty",
    "convolution",
    "initial_weights",
    "network_domain",
    "tree_cell",
    "tree_choices",
]
