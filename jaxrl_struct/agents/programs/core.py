"""The network of the neural programmer-interpreter (Reed & de Freitas 2016), and its loss."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from jaxrl_struct.agents.programs.traces import ACT, END, PADDING, Calls
from jaxrl_struct.core.fields import is_traced
from jaxrl_struct.networks import MLP


class ProgramCore(nn.Module):
    """One LSTM runs every program, given the program's embedding and the observation.

    A step returns the memory, and the logits of ending, of each callee (acting comes first) and of
    each action. A callee's logit is the product of a key with that program's own.
    """

    num_programs: int
    num_actions: int
    width: int = 64

    @nn.nowrap
    def blank(self, count: int) -> Any:
        """Return the memory with which calls begin."""
        return (jnp.zeros((count, self.width)),) * 2

    @nn.nowrap
    def untrained(self, key: PRNGKeyArray, calls: Calls) -> Any:
        """Return first weights for observations like those of `calls`."""
        if not is_traced(calls):
            needed = (
                1 + int(np.asarray(calls.programs).max()),
                1 + int(np.asarray(calls.actions).max()),
            )
            if needed[0] > self.num_programs or needed[1] > self.num_actions:
                raise ValueError(
                    f"these calls need num_programs and num_actions of at least {needed}"
                )
        return self.init(key, self.blank(1), calls.programs[:1], calls.observations[:1, 0])

    @nn.compact
    def __call__(self, memory: Any, program: Array, obs: Array) -> tuple[Any, tuple[Array, ...]]:
        embedded = nn.Embed(
            self.num_programs, self.width // 2, embedding_init=nn.initializers.normal(0.3)
        )(program)
        x = MLP((self.width,))(jnp.concatenate([MLP((self.width,))(obs), embedded], 1))
        memory, hidden = nn.OptimizedLSTMCell(self.width)(memory, x)
        callees = nn.Dense(self.num_programs + 1, use_bias=False)(nn.Dense(self.width // 2)(hidden))
        return memory, (nn.Dense(1)(hidden)[:, 0], callees, nn.Dense(self.num_actions)(hidden))


def trace_loss(
    core: ProgramCore, calls: Calls, weights: Any, key: PRNGKeyArray, batch: int = 32
) -> Float[Array, ""]:
    """Return minus the log-likelihood of a random call, with every program as likely as another.

    Give `jrs.train` this with its first two arguments filled in.
    """
    programs = jnp.asarray(calls.programs)
    rarity = 1 / jnp.bincount(programs, length=core.num_programs)[programs]
    rows = jax.random.choice(key, len(programs), (batch,), p=rarity / rarity.sum())
    program, *steps = (jnp.asarray(x)[rows] for x in calls)
    cross_entropy = optax.softmax_cross_entropy_with_integer_labels

    def step(memory: Any, seen: Any) -> Any:
        obs, callee, action = seen
        outputs: Any = core.apply(weights, memory, program, obs)
        memory, (ends, callees, actions) = outputs
        loss = (callee != PADDING) * optax.sigmoid_binary_cross_entropy(ends, callee == END)
        loss += (callee >= ACT) * cross_entropy(callees, jnp.maximum(callee - ACT, 0))
        return memory, loss + (callee == ACT) * cross_entropy(actions, action)

    return jax.lax.scan(step, core.blank(batch), [x.swapaxes(0, 1) for x in steps])[1].sum() / batch
