"""The network of a programmable agent (Denil et al. 2017)."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from jaxrl_struct.networks.sets import dense, objects_in, of_pairs, pairs_of
from jaxrl_struct.ops import truth_of

_FLOOR = 1e-8


class ProgrammableNetwork(nn.Module):
    """Attends to the objects that a Boolean program picks out, with detectors that have no labels.

    The program turns one logistic detector for each word into a relevance p for each object. Then
    o′ᵢ = f(oᵢ) + Σⱼ aᵢⱼ r(oᵢ, oⱼ) over j ≠ i, with aᵢⱼ ∝ pⱼ exp(w · tanh(Q oᵢ + C oⱼ)), and the
    features are tanh Σᵢ pᵢ o′ᵢ.

    An observation is a dict with `objects` [objects, features], a `program` from
    `ops.boolean_program`, and perhaps the mask `present`. `apply(..., mutable="intermediates")`
    also returns the `detections` [batch, objects, words] and the `relevance`.
    """

    num_words: int = 7
    width: int = 64
    attention_width: int = 16

    @nn.compact
    def __call__(self, obs: Any) -> Float[Array, "batch width"]:
        if not isinstance(obs, Mapping) or "program" not in obs:
            raise ValueError(
                "ProgrammableNetwork needs observations with a program, as Reach's are"
            )
        objects, present = objects_in(obs, self)
        detections = nn.sigmoid(nn.Dense(self.num_words, name="detectors")(objects))
        relevance = jax.vmap(truth_of)(obs["program"], detections.mT) * present
        self.sow("intermediates", "detections", detections)
        self.sow("intermediates", "relevance", relevance)

        scores = dense(jnp.tanh(of_pairs(objects, objects, self.attention_width)), 1)[..., 0]
        logits = scores + jnp.log(relevance + _FLOOR)[:, None]
        weights = relevance[..., None] * nn.softmax(logits, where=pairs_of(present, False))
        # The last layers of f and r are linear, so they can follow the sums.
        own = jnp.einsum("bi,bif->bf", relevance, nn.relu(dense(objects, self.width)))
        messages = nn.relu(of_pairs(objects, objects, self.width))
        heard = jnp.einsum("bij,bijf->bf", weights, messages)
        return jnp.tanh(nn.Dense(self.width)(jnp.concatenate([own, heard], -1)))
