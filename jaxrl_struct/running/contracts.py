"""Checks made while a run is traced, so that a broken contract is named and not clamped."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jaxtyping import Array, Bool


@contextmanager
def traceable(name: str) -> Iterator[None]:
    """Turn JAX's complaints about traced values into advice."""
    try:
        yield
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError, TypeError) as error:
        if "trace" not in str(error).lower():
            raise
        raise ValueError(
            f"{name} cannot run under jit and vmap; use jnp.where in place of if, and declare a "
            f"field that sets a shape with `static`. {str(error).splitlines()[0]}"
        ) from error


def returned(results: Any, method: str, *names: str) -> Any:
    """Return what an agent's method gave, if it is the named values with a dict last."""
    if type(results) is not tuple or len(results) != len(names) or type(results[-1]) is not dict:
        raise ValueError(f"{method} must return ({', '.join(names)}); {names[-1]} may be {{}}")
    return results


def is_valid(action: Any, extras: Mapping[str, Any], space: Any) -> Bool[Array, ""]:
    """Return whether an action lies in its space; raise a ValueError if it never could."""
    is_real = jnp.issubdtype(jnp.result_type(action), jnp.floating)
    if not isinstance(space, spaces.Discrete):
        if not is_real or jnp.size(action) != np.prod(space.shape):
            raise ValueError(
                f"this task takes continuous actions of shape {space.shape}, but the agent gave "
                f"{jax.typeof(action)}; it needs an act that returns such an array"
            )
        return jnp.all(jnp.isfinite(action))
    if is_real or jnp.shape(action):
        raise ValueError(f"this task takes one integer action, but act gave {jax.typeof(action)}")
    if "policy" in extras and jnp.shape(extras["policy"]) != (space.n,):
        raise ValueError(f"policy must have shape ({space.n},), not {jnp.shape(extras['policy'])}")
    return (action >= 0) & (action < space.n)


def require_new_names(signals: Mapping[str, Any], taken: Any) -> None:
    """Raise a ValueError if a signal would hide another result, or could not be saved."""
    for name in signals:
        if name in taken or "/" in name:
            raise ValueError(f"a signal cannot be named {name!r}; rename it in the agent or task")


def strongly_typed(leaf: Any) -> Array:
    """Return an array whose dtype no longer adapts to its neighbours'."""
    leaf = jnp.asarray(leaf) if not isinstance(leaf, jax.Array) else leaf
    return jax.lax.convert_element_type(leaf, leaf.dtype) if leaf.weak_type else leaf


def typed_like(old: Any, new: Any, source: str) -> Any:
    """Return `new` in the dtypes of `old`, as a loop needs, unless that would lose anything."""
    before, after = jax.tree.structure(old), jax.tree.structure(new)
    if before != after:
        raise ValueError(f"{source} gave a state of structure {after}, where {before} is needed")

    def cast(path: Any, was: Array, leaf: Any) -> Array:
        leaf = strongly_typed(leaf)
        same_kind = leaf.dtype == was.dtype or np.can_cast(leaf.dtype, was.dtype, "same_kind")
        if leaf.shape != was.shape or not same_kind:
            raise ValueError(
                f"{source} gave state{jax.tree_util.keystr(path)} as {leaf.dtype}"
                f"{list(leaf.shape)}, but in this task it starts as {was.dtype}{list(was.shape)}; "
                "make the two agree"
            )
        return leaf if leaf.dtype == was.dtype else leaf.astype(was.dtype)

    return jax.tree.map_with_path(cast, old, new)
