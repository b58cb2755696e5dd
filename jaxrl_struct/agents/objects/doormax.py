"""DOORmax (Diuk, Cohen & Littman 2008)."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

from jaxrl_struct.agents.objects.attribute_models import UNKNOWN, AttributeModel
from jaxrl_struct.agents.tabular import at, put
from jaxrl_struct.core import Interval, ObjectSpec, Transition, static
from jaxrl_struct.core.small import one_hot, total
from jaxrl_struct.core.staging import once

_MOST_RELATIONS = 14


class Rules(struct.PyTreeNode):
    """Pairs of a pattern and an effect, for effects of two types: add a number, and set to one.

    Attributes:
        values, cares: A pattern matches the conditions that equal `values` in the bits `cares`.
        counts: How many of the slots are in use.
        dropped: The types that have been ruled out.
        unchanged: The exact conditions under which an attribute stayed as it was.
    """

    values: Int[Array, "actions attributes 2 slots"]
    cares: Int[Array, "actions attributes 2 slots"]
    effects: Int[Array, "actions attributes 2 slots"]
    counts: Int[Array, "actions attributes 2"]
    dropped: Bool[Array, "actions attributes 2"]
    unchanged: Bool[Array, "actions attributes conditions"]


class DOORmax(AttributeModel):
    """Learns under which conjunction of relations each action has each effect on each attribute.

    It predicts only where its rules agree, so it is never wrong in a deterministic task whose
    effects follow such conjunctions. The rules name no place, and carry over to larger maps.

    Attributes:
        most_effects: k. A type of effect that needs more rules than this is ruled out.
    """

    most_effects: int = static(5, Interval(1, 16, integer=True))

    def blank(self, task: ObjectSpec) -> Rules:
        if not 0 < task.num_relations <= _MOST_RELATIONS:
            raise ValueError(
                f"DOORmax takes 1 to {_MOST_RELATIONS} relations, not {task.num_relations}"
            )
        shape = task.num_actions, len(task.sizes) + 1
        slots, counts = jnp.zeros((*shape, 2, self.most_effects), jnp.int32), jnp.zeros((*shape, 2))
        unchanged = jnp.zeros((*shape, 2**task.num_relations), bool)
        return Rules(slots, slots, slots, counts.astype(jnp.int32), counts > 0, unchanged)

    def learned(
        self, model: Rules, task: ObjectSpec, t: Transition, old: Array, new: Array
    ) -> Rules:
        rules = Rules(*(at(x, t.action) for x in vars(model).values()))
        condition, slots = at(task.conditions, t.obs), jnp.arange(self.most_effects)
        effect = jnp.stack([new - old, new], 1)[..., None]
        live = (new != old)[:, None] & ~rules.dropped
        same = live[..., None] & (slots < rules.counts[..., None]) & (rules.effects == effect)
        starts = live & ~same.any(-1)
        fresh = starts[..., None] & (slots == rules.counts[..., None])
        values = jnp.where(fresh, condition, rules.values)
        cares = jnp.where(
            same, rules.cares & ~(values ^ condition), jnp.where(fresh, -1, rules.cares)
        )
        counts = rules.counts + starts

        clash = (values[..., None] ^ values[..., None, :]) & cares[..., None] & cares[..., None, :]
        pairs = (slots[:, None] < slots) & (slots < counts[..., None, None])
        dropped = rules.dropped | (counts > len(slots)) | (pairs & (clash == 0)).any((-2, -1))
        stays = (new == old)[:, None] & one_hot(condition, rules.unchanged.shape[1])
        effects = jnp.where(fresh, effect, rules.effects)
        parts = values, cares, effects, counts, dropped, rules.unchanged | stays
        return Rules(
            *(put(x, y, t.action) for x, y in zip(vars(model).values(), parts, strict=True))
        )

    def predicted(self, model: Rules, task: ObjectSpec, old: Array) -> Array:
        conditions = jnp.arange(model.unchanged.shape[2], dtype=jnp.int32)
        used = (jnp.arange(self.most_effects) < model.counts[..., None]) & ~model.dropped[..., None]
        differs = (model.values[..., None] ^ conditions) & model.cares[..., None]
        matches = used[..., None] & (differs == 0)
        # The patterns of a type never overlap, so the sum is one effect.
        effects = total(jnp.where(matches, model.effects[..., None], 0), 3)

        def by_state(x: Array) -> Array:
            return once(x.swapaxes(0, 1))[..., task.conditions]

        adds, sets = (by_state(matches[:, :, kind].any(2)) for kind in range(2))
        added, target = old[:, None] + by_state(effects[:, :, 0]), by_state(effects[:, :, 1])
        agreed = jnp.where(sets & (added != target), UNKNOWN, added)
        changed = jnp.where(adds, agreed, jnp.where(sets, target, UNKNOWN))
        return jnp.where(by_state(model.unchanged), old[:, None], changed)
