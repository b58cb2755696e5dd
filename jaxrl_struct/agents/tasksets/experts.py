"""The mixture of experts of Frank & Badre (2012)."""

from itertools import combinations
from typing import Self

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.agents.tasksets.trial_agent import TrialAgent
from jaxrl_struct.core import (
    NON_NEGATIVE,
    POSITIVE,
    Choice,
    Interval,
    Scalar,
    Signals,
    Transition,
    param,
    static,
)
from jaxrl_struct.core.small import TIE, largest, one_hot, pick, softmax, total
from jaxrl_struct.envs.trials import Trial, TrialSpec
from jaxrl_struct.ops.mixtures import log_mixture, log_softmax

TEMPERATURE = Interval(1e-6, 1e6)
DIMENSIONS = range(3)
LEAVES = [used for count in (1, 2, 3) for used in combinations(DIMENSIONS, count)]
"""The dimensions that each leaf attends to."""
RULES = [[i for i, used in enumerate(LEAVES) if len(used) == 2 and d in used] for d in DIMENSIONS]
"""The two leaves under the expert that takes dimension d as its context."""


class Beta(struct.PyTreeNode):
    """Counts of good and bad outcomes."""

    good: Array
    bad: Array

    @classmethod
    def even(cls, *shape: int) -> Self:
        """Return counts of (1, 1)."""
        return cls(jnp.ones(shape), jnp.ones(shape))

    @property
    def mean(self) -> Array:
        """μ."""
        return self.good / (self.good + self.bad)

    def at(self, *index: Int[Array, ""]) -> Self:
        """Return the counts at an index of the leading axes."""
        counts = self
        for i in index:
            counts = counts.replace(good=pick(counts.good, i), bad=pick(counts.bad, i))
        return counts

    def plus(self, outcome: Array, where: Bool[Array, "..."] | bool = True) -> Self:
        """Count an outcome of 0 or 1."""
        good, bad = jnp.where(where, outcome, 0), jnp.where(where, 1 - outcome, 0)
        return self.replace(good=self.good + good, bad=self.bad + bad)


class ExpertsState(struct.PyTreeNode):
    """Each leaf's counts by its features and action, and each mixing node's by child.

    Attributes:
        rules: For each dimension, attention to its two leaves at each of its values.
        top: Attention to the hierarchical expert, and to the flat one.
    """

    leaves: tuple[Beta, ...]
    flat: Beta
    rules: tuple[Beta, ...]
    contexts: Beta
    top: Beta


class Node(struct.PyTreeNode):
    """A mixing node on one trial: its children's mean outcomes, weights and log-policies."""

    means: Float[Array, " children"]
    weights: Float[Array, " children"]
    children: Float[Array, "children actions"]

    @property
    def policy(self) -> Float[Array, " actions"]:
        """The mixture's log-probabilities."""
        return log_mixture(self.weights, self.children)

    def outcomes(self, trial: Transition) -> Float[Array, " children"]:
        """Return r for each child that preferred the chosen action to all others, else 1 − r."""
        chances = jnp.exp(self.children)
        others = largest(jnp.where(one_hot(trial.action, chances.shape[1]), 0, chances), axis=1)
        credited = pick(chances, trial.action, axis=1) > others + TIE
        return jnp.where(credited, trial.reward, 1 - trial.reward)


class MixtureOfExperts(TrialAgent):
    """Learns which features to attend to, and whether one is a context (Frank & Badre 2012).

    The three dimensions are the context and the two features of the stimulus. Seven leaves learn
    from each subset of them. A flat expert mixes all seven. A hierarchical expert mixes three
    context experts, each of which mixes two leaves afresh at every value of its own dimension.

    Attributes:
        action_temperature: κ, of each leaf's softmax.
        attention_temperature: ζ, of the softmax within the experts.
        top_temperature: ξ, of the softmax between the hierarchical and the flat expert.
        pair_penalty: b₂. Flat attention to a leaf of two features starts at (1, 2 + b₂).
        triple_penalty: b₃. Flat attention to the leaf of all three starts at (1, 3 + b₃).
        hierarchy_penalty: bH. Attention to the hierarchical expert starts at (1, bH).
        context_weighting: "softmax" mixes the context experts by softmax(μ / ζ), "linear" by μ/Σμ.
        experts: "both", or the one expert that acts: "hierarchical" or "flat".
    """

    action_temperature: Scalar = param(0.2, TEMPERATURE, fit=(0.01, 10.0))
    attention_temperature: Scalar = param(0.05, TEMPERATURE, fit=(0.01, 10.0))
    top_temperature: Scalar = param(0.1, TEMPERATURE, fit=(0.01, 10.0))
    pair_penalty: Scalar = param(0.0, NON_NEGATIVE, fit=(0.0, 200.0))
    triple_penalty: Scalar = param(200.0, NON_NEGATIVE, fit=(0.0, 1000.0))
    hierarchy_penalty: Scalar = param(1.0, POSITIVE, fit=(0.1, 1000.0))
    context_weighting: str = static("softmax", Choice("softmax", "linear"))
    experts: str = static("both", Choice("both", "hierarchical", "flat"))

    needs = ("context", "stimulus")
    smooth_likelihood = False

    def blank(self, key: PRNGKeyArray, spec: TrialSpec) -> ExpertsState:
        sizes = spec.num_contexts, *spec.stimulus_sizes
        if len(sizes) != len(DIMENSIONS):
            raise ValueError(
                "MixtureOfExperts needs a context and stimuli of two features, as in RuleLearning; "
                f"these stimuli have {len(spec.stimulus_sizes)}"
            )
        doubts = {1: 2.0, 2: 2 + self.pair_penalty, 3: 3 + self.triple_penalty}
        return ExpertsState(
            leaves=tuple(Beta.even(*(sizes[d] for d in x), spec.num_actions) for x in LEAVES),
            flat=Beta(jnp.ones(len(LEAVES)), jnp.array([doubts[len(x)] for x in LEAVES], float)),
            rules=tuple(Beta.even(size, 2) for size in sizes),
            contexts=Beta.even(len(sizes)),
            top=Beta(jnp.ones(2), jnp.array([self.hierarchy_penalty, 1], float)),
        )

    def policy(self, state: ExpertsState, obs: Trial) -> Float[Array, " actions"]:
        return self._nodes(state, obs)[-1].policy

    def learned(self, state: ExpertsState, trial: Transition) -> tuple[ExpertsState, Signals]:
        features = _features(state, trial.obs)
        flat, rules, contexts, top = self._nodes(state, trial.obs)

        def leaf(counts: Beta, used: tuple[int, ...]) -> Beta:
            place = *(features[d] for d in used), trial.action
            return counts.plus(trial.reward, one_hot(place, counts.good.shape))

        def rule(counts: Beta, node: Node, feature: Array) -> Beta:
            return counts.plus(node.outcomes(trial), one_hot(feature, len(counts.good))[:, None])

        learned = ExpertsState(
            leaves=tuple(map(leaf, state.leaves, LEAVES, strict=True)),
            flat=state.flat.plus(flat.outcomes(trial)),
            rules=tuple(map(rule, state.rules, rules, features, strict=True)),
            contexts=state.contexts.plus(contexts.outcomes(trial)),
            top=state.top.plus(top.outcomes(trial)),
        )
        signals = {
            "rule_weights": jnp.stack([node.weights for node in rules]),
            "rule_error": jnp.stack([node.outcomes(trial) - node.means for node in rules]),
        }
        for name, node in {"leaf": flat, "context": contexts, "expert": top}.items():
            signals[f"{name}_weights"] = node.weights
            signals[f"{name}_error"] = node.outcomes(trial) - node.means
        return learned, signals

    def _nodes(self, state: ExpertsState, obs: Trial) -> tuple[Node, list[Node], Node, Node]:
        """Return the flat expert, the context experts, the hierarchical expert and the top."""

        def node(attention: Beta, temperature: Scalar, children: list[Array]) -> Node:
            means = attention.mean
            return Node(means, softmax(means, 1 / temperature), jnp.stack(children))

        features, zeta = _features(state, obs), self.attention_temperature
        places = [[features[d] for d in used] for used in LEAVES]
        values = [leaf.at(*place).mean for leaf, place in zip(state.leaves, places, strict=True)]
        leaves = list(log_softmax(jnp.stack(values) * (1 / self.action_temperature), obs.available))
        flat = node(state.flat, zeta, leaves)
        rules = [
            node(state.rules[d].at(features[d]), zeta, [leaves[i] for i in RULES[d]])
            for d in DIMENSIONS
        ]
        contexts = node(state.contexts, zeta, [rule.policy for rule in rules])
        if self.context_weighting == "linear":
            contexts = contexts.replace(weights=contexts.means / total(contexts.means))
        top = node(state.top, self.top_temperature, [contexts.policy, flat.policy])
        if self.experts != "both":
            alone = np.array(["hierarchical", "flat"]) == self.experts
            top = top.replace(weights=jnp.asarray(alone, float))
        return flat, rules, contexts, top


def _features(state: ExpertsState, obs: Trial) -> tuple[Array, ...]:
    return obs.context, *jnp.divmod(obs.stimulus, len(state.rules[-1].good))
