"""A user's trunks with an agent's linear heads.

Outputs put their own axes first, as in [options, actions, envs], so that sums over a few actions
run along whole vectors of environments.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxrl_struct.core import Rollout, Spec
from jaxrl_struct.core.batching import where_rows
from jaxrl_struct.core.staging import once
from jaxrl_struct.core.transition import available_in
from jaxrl_struct.networks import MLP, initial_weights

Outputs = dict[str, Array]
SPREAD, AVAILABLE = "log_spread", "available"


class Head(NamedTuple):
    """A linear output, with first weights of standard deviation `scale`.

    Attributes:
        unavailable: Marks a head whose last axis is the actions, and is its output for those that
            the observation rules out.
    """

    name: str
    shape: tuple[int, ...]
    scale: float = 0.0
    trunk: str = "network"
    unavailable: float | None = None


@dataclasses.dataclass(frozen=True)
class Model:
    """Weights are a dict with an entry for each trunk and head; a memory has one for each trunk.

    Attributes:
        spreads: For continuous actions, the shape of the log standard deviations, which do not
            depend on the observation.
    """

    trunks: tuple[tuple[str, nn.Module], ...]
    heads: tuple[Head, ...]
    spec: Spec
    spreads: tuple[int, ...] | None = None

    @property
    def is_recurrent(self) -> bool:
        """Whether any trunk keeps a memory."""
        return any(is_recurrent(trunk) for _, trunk in self.trunks)

    @property
    def frozen(self) -> tuple[str, ...]:
        """How the dotted names begin of the weights that must stay as they are."""
        return tuple(x for name, trunk in self.trunks for x in _frozen(trunk, f"{name}.params."))

    def is_by_action(self, name: str) -> bool:
        """Return whether a trunk gives features [batch, actions, width]."""
        return getattr(dict(self.trunks)[name], "by_action", False)

    def init(self, key: PRNGKeyArray, obs: Any) -> dict[str, Any]:
        """Return untrained weights."""
        keys = iter(jax.random.split(key, len(self.trunks) + len(self.heads)))
        weights, memory = {}, self.blank(obs)
        for name, trunk in self.trunks:
            inputs = *([memory[name]] if is_recurrent(trunk) else []), self._inputs(trunk, obs)
            weights[name] = jax.tree.map(_widened, initial_weights(trunk, next(keys), *inputs))
        features = self.features(weights, memory, obs)[1]
        for head in self.heads:
            size = math.prod(head.shape), features[head.trunk].shape[1]
            if self.is_by_action(head.trunk):  # all actions share their weights
                shape = head.shape if head.unavailable is None else head.shape[:-1]
                size = math.prod(shape), size[1] // self.spec.num_actions
            kernel = head.scale * jax.random.normal(next(keys), size)
            weights[head.name] = {"kernel": kernel, "bias": jnp.zeros(size[0])}
        return weights | ({SPREAD: jnp.zeros(self.spreads)} if self.spreads else {})

    def blank(self, obs: Any) -> dict[str, Any]:
        """Return the memory with which episodes begin."""
        memory = {
            name: trunk.initialize_carry(
                jax.random.key(0), jax.tree.leaves(self._inputs(trunk, obs))[0].shape
            )
            for name, trunk in self.trunks
            if is_recurrent(trunk)
        }
        return jax.tree.map(_widened, memory)

    def signature(self, weights: Any, obs: Any) -> Array:
        """Return a few numbers that tell these trunks from others with weights of the same shapes.

        They sum up the features of a fixed observation under fixed weights.
        """

        def waves(x: Array) -> Array:
            return jnp.sin(jnp.arange(x.size) % 97 + 1.0).reshape(x.shape)

        fixed = jax.tree.map(lambda x: waves(x) / math.prod(x.shape[:-1]) ** 0.5, weights)
        seen = jax.tree.map(lambda x: (waves(x[:1]) > 0).astype(x.dtype), obs)
        with jax.default_matmul_precision("highest"):
            features = self.features(fixed, self.blank(seen), seen)[1]
        features = [features[name] for name, _ in self.trunks]
        means = [[abs(x).mean(), (x * waves(x)).mean()] for x in features]
        return jnp.nan_to_num(jnp.array(means, float))

    def wiped(self, memory: Any, obs: Any, first: Bool[Array, " envs"]) -> Any:
        """Return the memory, blank where an episode begins."""
        return where_rows(first, self.blank(obs), memory)

    def features(self, weights: Any, memory: Any, obs: Any) -> tuple[Any, Outputs]:
        """Return the memory after a batch of observations, and each trunk's features."""
        after, features = {}, {}
        for name, trunk in self.trunks:
            inputs = self._inputs(trunk, obs)
            if is_recurrent(trunk):
                after[name], x = trunk.apply(weights[name], memory[name], inputs)
            else:
                x: Any = trunk.apply(weights[name], inputs)
            if not isinstance(x, jax.Array) or x.shape[:1] != jax.tree.leaves(obs)[0].shape[:1]:
                raise ValueError(f"{name} must return one array of features [batch, ...]")
            features[name] = x.reshape(len(x), -1)
        if (mask := available_in(obs, self.spec.num_actions)) is not None:
            features[AVAILABLE] = mask
        return after, features

    def outputs(self, weights: Any, features: Outputs) -> Outputs:
        """Return every head's output, given features with any leading axes."""
        outputs, samples = {}, features["network"].shape[:-1]
        for name, _ in self.trunks:
            heads, x = [head for head in self.heads if head.trunk == name], features[name]
            if self.is_by_action(name):
                x = x.reshape(*samples, self.spec.num_actions, -1)
                outputs |= {head.name: _shared(head, weights[head.name], x) for head in heads}
                continue
            layer = jax.tree.map(
                lambda *parts: jnp.concatenate(parts), *(weights[h.name] for h in heads)
            )
            # The other way round, a CPU transposes all the features for a head of one output.
            rows = once(x.reshape(-1, x.shape[-1]) @ layer["kernel"].T).T + layer["bias"][:, None]
            parts = lax.split(rows, [math.prod(head.shape) for head in heads])
            for head, part in zip(heads, parts, strict=True):
                outputs[head.name] = part.reshape(head.shape + samples)
        for head in self.heads:
            if AVAILABLE in features and head.unavailable is not None:
                mask = jnp.moveaxis(features[AVAILABLE], -1, 0)
                outputs[head.name] = jnp.where(mask, outputs[head.name], head.unavailable)
        if self.spreads:
            outputs[SPREAD] = weights[SPREAD].reshape(self.spreads + (1,) * len(samples))
        return outputs

    def along(self, weights: Any, rollout: Rollout) -> tuple[Outputs, Outputs]:
        """Return the features [steps, envs, ...] of `obs`, and of `next_obs` in the same episode.

        Memory starts from what it was when the first step was taken.
        """

        def at_once(memory: Any, obs: Any) -> Outputs:
            flat = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), (memory, obs))
            features = self.features(weights, *flat)[1]
            return {name: x.reshape(*rollout.reward.shape, -1) for name, x in features.items()}

        def step(memory: Any, seen: Any) -> Any:
            memory, features = self.features(weights, self.wiped(memory, *seen), seen[0])
            return memory, (memory, features)

        if not self.is_recurrent:
            return at_once({}, rollout.obs), at_once({}, rollout.next_obs)
        start = jax.tree.map(lambda x: x[0], rollout.extras["memory"])
        memories, features = lax.scan(step, start, (rollout.obs, rollout.first))[1]
        return features, at_once(memories, rollout.next_obs)

    def now(self, weights: Any, rollout: Rollout) -> Outputs:
        """Return the outputs [..., steps, envs] for a rollout's `obs`."""
        return self.outputs(weights, self.along(weights, rollout)[0])

    def ahead(self, weights: Any, rollout: Rollout) -> Outputs:
        """Return the outputs [..., steps, envs] for a rollout's `next_obs`."""
        return self.outputs(weights, self.along(weights, rollout)[1])

    def _inputs(self, trunk: nn.Module, obs: Any) -> Any:
        if not isinstance(obs, jax.Array):
            if type(trunk).__module__ == MLP.__module__:
                raise ValueError(
                    f"{type(trunk).__name__} takes one array, but this task's observation is a "
                    f"{type(obs).__name__}; give the agent a network of your own that reads it"
                )
            return obs
        return encoded(obs, self.spec.num_states, type(trunk) is MLP)


def encoded(obs: Array, num_states: int | None, takes_masks: bool) -> Array:
    """Return numbered states as one-hot rows, bytes scaled to [0, 1], and all as floats.

    Booleans stay so for a trunk that `takes_masks`.
    """
    if num_states is not None:
        obs = obs.reshape(-1, 1) == jnp.arange(num_states)
    if obs.dtype == bool and takes_masks:
        return obs
    floats = obs.astype(float).reshape(len(obs), *(obs.shape[1:] or (1,)))
    return floats / 255 if obs.dtype == jnp.uint8 else floats


def _shared(head: Head, layer: Any, x: Float[Array, "... actions width"]) -> Array:
    """Apply a head to each action's features, or to their mean if it has no axis of actions."""
    samples = x.shape[:-2]
    x = x.mean(-2, keepdims=True) if head.unavailable is None else x
    rows = x.reshape(math.prod(samples), *x.shape[-2:]) @ layer["kernel"].T + layer["bias"]
    return rows.T.reshape(head.shape + samples)


def _widened(x: Array) -> Array:
    """flax's floats are 32 bits wide even in JAX's 64-bit mode."""
    return x.astype(float) if x.dtype == jnp.float32 else x


def is_recurrent(trunk: Any) -> bool:
    """Return whether a module follows flax's protocol for a cell."""
    return hasattr(trunk, "initialize_carry")


def _frozen(module: nn.Module, prefix: str) -> Iterator[str]:
    """Follow a module's `frozen`, which is True or names submodules, and its fields' too."""
    own: Any = getattr(module, "frozen", ())
    yield from [prefix] if own is True else (f"{prefix}{part}." for part in own or ())
    for field in dataclasses.fields(module):
        value = None if field.name == "parent" else getattr(module, field.name)
        for path, child in jax.tree.leaves_with_path(value):
            if isinstance(child, nn.Module):
                place = jax.tree_util.keystr(path, simple=True, separator="_")
                name = f"{field.name}_{place}".removesuffix("_")  # flax drops the child's own
                yield from _frozen(child, f"{prefix}{name}.")
