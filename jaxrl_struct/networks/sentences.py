"""Sentence encoders: InferSent (Conneau et al. 2017) and self-attention (Lin et al. 2017)."""

import math
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxrl_struct.networks.sets import dense

_NEVER = -1e9


class WordEncoder(nn.Module):
    """Embeds tokens [batch, ..., words], and gives one vector for each sentence, side by side.

    A sentence ends at its last token that is not 0, and an empty one gives zeros. This base takes
    the mean of the words' vectors.

    Attributes:
        vocabulary: The number of tokens. Any other number gives NaN, so that a run fails.
        freeze: Pass no gradient, so that given weights stay as they are.
    """

    vocabulary: int = 20
    embedding: int = 32
    freeze: bool = False

    @property
    def frozen(self) -> bool:
        """Whether an agent's optimiser must leave every weight alone."""
        return self.freeze

    def pooled(
        self, words: Float[Array, "batch words size"], real: Bool[Array, "batch words"]
    ) -> Array:
        """Return a vector for each sentence."""
        return words.sum(1, where=real[..., None]) / jnp.maximum(real.sum(1, keepdims=True), 1)

    @nn.compact
    def __call__(self, tokens: Array) -> Float[Array, "batch features"]:
        if getattr(tokens, "ndim", 0) < 2:
            raise ValueError(f"{type(self).__name__} needs a batch of arrays of tokens")
        given = tokens.reshape(-1, tokens.shape[-1])
        rows = given.astype(jnp.int32)
        rows = jnp.where((rows == given) & (rows >= 0), rows, self.vocabulary)
        real = lax.cummax(jnp.int32(rows != 0), 1, reverse=True) > 0
        words = nn.Embed(self.vocabulary, self.embedding, embedding_init=nn.initializers.normal(1))(
            rows
        )
        vectors = (self.pooled(words, real) * real[:, :1]).reshape(len(tokens), -1)
        return lax.stop_gradient(vectors) if self.freeze else vectors


class InferSent(WordEncoder):
    """The maximum over time of a bidirectional LSTM, with `units` in each direction."""

    units: int = 64

    def pooled(self, words: Array, real: Array) -> Array:
        return jnp.where(real[..., None], _both_ways(words, real, self.units), _NEVER).max(1)


class SelfAttentive(WordEncoder):
    """A H for a bidirectional LSTM's states H, where A = softmax(W₂ tanh(W₁ Hᵀ)) has `rows`.

    `apply(..., mutable="intermediates")` also returns the `attention`, for `attention_penalty`.
    """

    units: int = 64
    rows: int = 4

    def pooled(self, words: Array, real: Array) -> Array:
        states = _both_ways(words, real, self.units)
        hidden = jnp.tanh(nn.Dense(self.units, use_bias=False)(states))
        scores = nn.Dense(self.rows, use_bias=False)(hidden).mT
        attention = nn.softmax(jnp.where(real[:, None], scores, _NEVER)) * real[:, None]
        self.sow("intermediates", "attention", attention)
        return (attention @ states).reshape(len(words), -1)


class WordSlots(WordEncoder):
    """Each word's vector in its own place. It is much faster, and suits sentences of a set form."""

    embedding: int = 16

    def pooled(self, words: Array, real: Array) -> Array:
        return (words * real[..., None]).reshape(len(words), -1)


class WordPointer(nn.Module):
    """A recurrent trunk that attends to one of an observation's tokens at each step.

    A place is scored from the words and the last attention within `reach` of it, by the same
    weights everywhere, so that what is learned on short sentences fits longer ones.
    """

    vocabulary: int = 20
    width: int = 32
    reach: int = 2

    @nn.nowrap
    def initialize_carry(self, key: Array, shape: tuple[int, ...]) -> Any:
        """Return a blank memory and no attention."""
        return jnp.zeros((shape[0], self.width)), jnp.zeros((shape[0], math.prod(shape[1:])))

    @nn.compact
    def __call__(self, memory: Any, tokens: Array) -> tuple[Any, Array]:
        hidden, attention = memory
        words = WordSlots(self.vocabulary, self.width)(tokens).reshape(*attention.shape, -1)
        hidden = nn.GRUCell(self.width)(hidden, words.sum(1) / 4)[0]
        cues = jnp.concatenate([dense(words, 3) / 2, 2 * attention[..., None]], -1)
        cues = jnp.pad(cues, ((0, 0), (self.reach, self.reach), (0, 0)))
        near = [cues[:, i : i + words.shape[1]] for i in range(2 * self.reach + 1)]
        units = dense(jnp.concatenate(near, -1), self.width) + dense(hidden, self.width)[:, None]
        attention = nn.softmax(dense(nn.relu(units), 1)[..., 0] / 2)
        read = (attention[..., None] * words).sum(1)
        return (hidden, attention), jnp.concatenate([read, hidden], -1)


def attention_penalty(attention: Float[Array, "... rows words"]) -> Float[Array, "..."]:
    """Return |A Aᵀ − I|², which is small where the rows attend to different single words."""
    return ((attention @ attention.mT - jnp.eye(attention.shape[-2])) ** 2).sum((-2, -1))


def _both_ways(words: Array, real: Array, units: int) -> Array:
    forward, backward = (nn.RNN(nn.OptimizedLSTMCell(units)) for _ in range(2))
    states: Any = nn.Bidirectional(forward, backward)(words, seq_lengths=real.sum(1))
    return states
