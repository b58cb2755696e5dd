"""Sentence encoders learn entailment (Conneau et al. 2017; Lin et al. 2017)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
import xarray as xr
from flax import linen as nn
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.core import param
from jaxrl_struct.experiments.report import TARGET, Claim, Report, at_least, at_most
from jaxrl_struct.experiments.supervised import Lesson, by_model, compared
from jaxrl_struct.language import LABELS, WORDS, entailment_pair
from jaxrl_struct.networks import MLP, InferSent, SelfAttentive, WordEncoder, attention_penalty
from jaxrl_struct.running import train

SEEDS, UPDATES, TESTS, PROBED = 5, 3000, 2000, 200
AVERAGED, ALONE = "averaged words", "hypothesis alone"
_cross_entropy = optax.softmax_cross_entropy_with_integer_labels


class Judge(nn.Module):
    """A classifier on [a, b, |a − b|, a b]. It also returns a, and any attention to the premise."""

    encoder: Any

    @nn.compact
    def __call__(self, pair: Any) -> tuple[Array, Array, Any]:
        premise, hypothesis = pair["premise"], pair["hypothesis"]
        both = jnp.concatenate([premise, jnp.pad(hypothesis, ((0, 0), (0, 4)))])
        a, b = jnp.split(self.encoder(both), 2)
        hidden = MLP((128,))(jnp.concatenate([a, b, abs(a - b), a * b], 1))
        attention = self.encoder.get_variable("intermediates", "attention", [None])[-1]
        return nn.Dense(len(LABELS))(hidden), a, attention


class Reading(Lesson):
    """`penalty` weighs that on attention, and `sees_premise` is 0 for the control."""

    penalty: float = param(0.0)
    sees_premise: float = param(1.0)


def probed(key: PRNGKeyArray, vectors: Array, pairs: Any) -> Array:
    """Return how often a linear probe, fitted to 200 sentences, names the first noun of others."""
    first, premises = pairs["first"], pairs["premise"]
    is_new = ~(premises[PROBED:, None] == premises[:PROBED]).all(-1).any(1)
    vectors = (vectors - vectors.mean(0)) / (vectors.std(0) + 1e-3)

    def loss(weights: Array, _: Any) -> Array:
        return (
            _cross_entropy(vectors[:PROBED] @ weights, first[:PROBED]).mean()
            + 0.01 * (weights**2).sum()
        )

    weights = train(
        key, jnp.zeros((vectors.shape[1], len(WORDS))), loss, updates=300, learning_rate=0.01
    )[0]
    return ((vectors[PROBED:] @ weights).argmax(1) == first[PROBED:]).mean(where=is_new)


def judged(key: PRNGKeyArray, lesson: Reading) -> dict[str, Array]:
    """Train on most orders of nouns, and test on the others."""

    def pairs(key: PRNGKeyArray, count: int, held_out: bool) -> Any:
        return jax.vmap(partial(entailment_pair, held_out=held_out))(jax.random.split(key, count))

    def applied(network: Any, pair: Any) -> Any:
        pair = pair | {"premise": pair["premise"] * (lesson.sees_premise > 0)}
        return lesson.network.apply(
            {"params": network.variables["params"]}, pair, mutable="intermediates"
        )[0]

    def loss(network: Any, key: PRNGKeyArray) -> Array:
        logits, _, attention = applied(network, batch := pairs(key, lesson.batch, False))
        penalty = 0 if attention is None else attention_penalty(attention).mean()
        return _cross_entropy(logits, batch["label"]).mean() + lesson.penalty * penalty

    test_key, key = jax.random.split(key)
    tests = pairs(test_key, TESTS, True)
    network, losses = lesson.trained(key, example := pairs(key, 1, False), loss)
    logits, vectors, attention = applied(network, tests)
    untrained = applied(lesson.network.bind(lesson.network.init(test_key, example)), tests)[1]
    overlap = jnp.zeros(())
    if attention is not None:
        overlap = (attention @ attention.mT).mean(where=~jnp.eye(attention.shape[1], dtype=bool))
    right, usual = logits.argmax(1) == tests["label"], pairs(test_key, TESTS, False)
    # A hypothesis in training may have the words of a held-out premise, if that has two nouns.
    is_long = tests["premise"][:, tests["hypothesis"].shape[1]] > 0
    return {
        "loss": losses,
        "accuracy": right.mean(),
        "long_premises": right.mean(where=is_long),
        "trained_orders": (applied(network, usual)[0].argmax(1) == usual["label"]).mean(),
        "probe": probed(key, vectors, tests),
        "untrained_probe": probed(key, untrained, tests),
        "overlap": overlap,
    }


def results(
    encoder: Any, cases: dict[str, dict[str, float]], seeds: Any, updates: int
) -> xr.Dataset:
    """Return the scores of an encoder under some settings, and of averaged word vectors."""
    lessons = {x: Reading(network=Judge(encoder), **y) for x, y in cases.items()}  # type: ignore
    lessons[AVERAGED] = Reading(network=Judge(WordEncoder()))
    return compared(
        judged, {x: y.replace(updates=updates, batch=64) for x, y in lessons.items()}, seeds
    )


def report(runs: xr.Dataset, claims: list[Claim]) -> Report:
    """Add what is claimed for both encoders, of which this is the first model."""
    median, model = runs.median("seed"), runs["model"].values[0]
    ours, averaged = median.sel(model=model), median.sel(model=AVERAGED)
    claims = [
        at_least(f"{model}: accuracy", TARGET, 0.95, ours["accuracy"]),
        at_most(f"{AVERAGED}: accuracy", TARGET, 0.7, averaged["accuracy"]),
        at_least(
            "the lead of a probe on the frozen encoder",
            TARGET,
            0.2,
            ours["probe"] - averaged["probe"],
        ),
        *claims,
    ]
    figure = Figure(figsize=(11, 4), layout="constrained")
    losses, bars = figure.subplots(1, 2)
    plots.curves(by_model(runs["loss"]), losses).set_title("Training")
    scores = runs[["accuracy", "probe", "untrained_probe"]].to_dataarray("test", "share right")
    plots.bars(by_model(scores), bars).set(title="Held-out orders of nouns", ylim=(0, 1.3))
    return Report(claims, {"entailment": figure}, {"entailment": runs})


def run_infersent(quick: bool = False) -> Report:
    """A max-pooled LSTM learns entailment in a toy language (Conneau et al. 2017)."""
    cases = {"InferSent": {}, ALONE: {"sees_premise": 0.0}}
    runs = results(InferSent(), cases, *((2, 20) if quick else (SEEDS, UPDATES)))
    return report(
        runs,
        [at_most(f"{ALONE}: accuracy", TARGET, 0.37, runs["accuracy"].sel(model=ALONE).median())],
    )


def run_attention(quick: bool = False) -> Report:
    """A penalty spreads the rows of self-attention (Lin et al. 2017), in a toy language."""
    cases = {"self-attention": {"penalty": 0.1}, "without the penalty": {}}
    runs = results(SelfAttentive(), cases, *((2, 20) if quick else (SEEDS, UPDATES)))
    penalised, free, _ = runs["overlap"].median("seed").values
    return report(
        runs,
        [
            at_most(
                "the rows' overlap, with the penalty over without", TARGET, 0.5, penalised / free
            )
        ],
    )
