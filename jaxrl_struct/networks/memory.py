"""Recurrent cells with an external memory, to use wherever flax's `LSTMCell` goes."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array

from jaxrl_struct import ops

_BLANK = 1e-6


class MemoryCell(nn.RNNCellBase):
    """An LSTM sees the input and the last reads, then writes and reads. It puts out [h, reads].

    No weight depends on `slots`, so a trained cell can be given more.
    """

    features: int = 64
    slots: int = 16
    width: int = 16

    @nn.nowrap
    def blank_heads(self, batch: tuple[int, ...]) -> dict[str, Array]:
        """Return the `reads`, and whatever else `accessed` carries, at an episode's start."""
        raise NotImplementedError

    def accessed(self, memory: Array, heads: Any, control: Array) -> tuple[Array, dict[str, Array]]:
        """Return the memory and the heads after one write and one read."""
        raise NotImplementedError

    @property
    def num_feature_axes(self) -> int:
        return 1

    @nn.nowrap
    def initialize_carry(self, rng: Any, input_shape: tuple[int, ...]) -> Any:
        if min(self.features, self.slots, self.width) < 1:
            raise ValueError(
                f"{type(self).__name__}'s features, slots and width must be at least 1"
            )
        batch = tuple(input_shape[:-1])
        hidden, memory = jnp.zeros((*batch, self.features)), (*batch, self.slots, self.width)
        return (hidden, hidden), jnp.full(memory, _BLANK, float), self.blank_heads(batch)

    @nn.compact
    def __call__(self, carry: Any, x: Array) -> tuple[Any, Array]:
        inner, memory, heads = carry
        seen = jnp.concatenate([x, heads["reads"]], -1)
        inner, hidden = nn.OptimizedLSTMCell(self.features)(inner, seen)
        memory, heads = self.accessed(memory, heads, self.control(hidden, seen))
        return (inner, memory, heads), jnp.concatenate([hidden, heads["reads"]], -1)

    @nn.nowrap
    def control(self, hidden: Array, seen: Array) -> Array:
        """Return what the heads' parameters are a linear function of."""
        return hidden


class NTMCell(MemoryCell):
    """The neural Turing machine (Graves, Wayne & Danihelka 2014), with one head of each kind.

    A head finds a slot by its content, or steps on from its last. Steps wrap round, so `slots`
    should exceed the number of things to be stored.
    """

    slots: int = 24

    @nn.nowrap
    def blank_heads(self, batch: tuple[int, ...]) -> dict[str, Array]:
        # Under an even weighting, equal slots would stay equal for ever.
        first = jnp.zeros((*batch, self.slots)).at[..., 0].set(1)
        return {"write": first, "read": first, "reads": jnp.zeros((*batch, self.width))}

    def accessed(self, memory: Array, heads: Any, control: Array) -> tuple[Array, dict[str, Array]]:
        def addressed(memory: Array, before: Array, parameters: Array) -> Array:
            strength, gate, sharpness, shifts, key = jnp.split(parameters, [1, 2, 3, 6], -1)
            found = ops.by_content(memory, key, nn.softplus(strength))
            gated = before + nn.sigmoid(gate) * (found - before)
            return ops.shifted(gated, nn.softmax(shifts), 1 + nn.softplus(sharpness))

        writing, reading, erase, add = _parts(control, *[self.width + 6] * 2, *[self.width] * 2)
        write = addressed(memory, heads["write"], writing)
        memory = ops.written(memory, write, nn.sigmoid(erase), jnp.tanh(add))
        read = addressed(memory, heads["read"], reading)
        return memory, {"write": write, "read": read, "reads": ops.recalled(memory, read)}


class DNCCell(MemoryCell):
    """The differentiable neural computer (Graves et al. 2016). A step costs `slots` squared.

    It writes to a free slot or by content, and reads by content or in the order of writing. Its
    heads see the input and the last reads directly, beside the LSTM's output.

    Attributes:
        first_strength: Roughly how sharply an untrained read head picks by content.
    """

    read_heads: int = 1
    first_strength: float = 5.0

    @nn.nowrap
    def blank_heads(self, batch: tuple[int, ...]) -> dict[str, Array]:
        slots, count = self.slots, self.read_heads
        if count < 1:
            raise ValueError("DNCCell's read_heads must be at least 1")
        shapes = {"links": (slots, slots), "read": (count, slots), "reads": (count * self.width,)}
        shapes |= dict.fromkeys(("usage", "precedence", "write"), (slots,))
        return {name: jnp.zeros(batch + shape) for name, shape in shapes.items()}

    @nn.nowrap
    def control(self, hidden: Array, seen: Array) -> Array:
        return jnp.concatenate([hidden, seen], -1)

    def accessed(self, memory: Array, heads: Any, control: Array) -> tuple[Array, dict[str, Array]]:
        width, count = self.width, self.read_heads
        key, erase, add, strength, gates, reading = _parts(
            control, *[width] * 3, 1, 2, count * (width + 5)
        )
        reading = reading.reshape(*reading.shape[:-1], count, -1)
        free, read_strength, modes, read_key = jnp.split(reading, [1, 2, 5], -1)
        gates = nn.sigmoid(gates)
        return dnc_access(
            memory,
            heads,
            (
                key,
                1 + nn.softplus(strength),
                gates[..., :1],
                gates[..., 1:],
                nn.sigmoid(erase),
                add,
            ),
            (
                read_key,
                1 + nn.softplus(read_strength + self.first_strength),
                nn.sigmoid(free),
                nn.softmax(modes),
            ),
        )


def dnc_access(
    memory: Array, heads: Any, writing: Any, reading: Any
) -> tuple[Array, dict[str, Array]]:
    """Apply the DNC's equations, given its gates. Those of `reading` have an axis of heads."""
    key, strength, allocates, writes, erase, add = writing
    read_key, read_strength, free, modes = reading
    usage, write, read = heads["usage"], heads["write"], heads["read"]
    usage = (usage + write - usage * write) * math.prod(jnp.unstack(1 - free * read, axis=-2))
    found = ops.by_content(memory, key, strength)
    write = writes * (found + allocates * (ops.by_allocation(usage) - found))
    memory = ops.written(memory, write, erase, add)
    links, precedence = ops.linked(heads["links"], heads["precedence"], write)
    shared, by_head = memory[..., None, :, :], links[..., None, :, :]
    ways = (
        ops.recalled(by_head, read),
        ops.by_content(shared, read_key, read_strength),
        (by_head * read[..., None, :]).sum(-1),
    )
    read = sum(modes[..., i, None] * way for i, way in enumerate(ways))
    reads = ops.recalled(shared, read).reshape(heads["reads"].shape)  # type: ignore[arg-type]
    moved = {"usage": usage, "links": links, "precedence": precedence, "write": write}
    return memory, moved | {"read": read, "reads": reads}  # type: ignore[return-value]


def _parts(control: Array, *sizes: int) -> list[Array]:
    return jnp.split(nn.Dense(sum(sizes))(control), np.cumsum(sizes[:-1]), -1)
