"""Telling XLA what to work out once, and what to work out only sometimes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import eval_context
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import get_opaque_trace_state

with eval_context():  # the first import may itself be inside a transformation
    _EAGER = get_opaque_trace_state()


def is_eager() -> bool:
    """Return whether no jit, vmap, grad or other transformation encloses the caller."""
    return get_opaque_trace_state() == _EAGER


def on_cpu() -> bool:
    """Return whether new arrays go to the CPU."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined]
    return getattr(device, "platform", device or jax.default_backend()) == "cpu"


def opaque[T](function: Callable[..., T]) -> Callable[..., T]:
    """Keep `function` a call of its own, so that nothing fuses into it or out of it.

    That is for a CPU alone. A GPU's compiler would fuse nothing inside it either.
    """

    def call(*args: Any) -> Any:
        if is_eager():  # nothing fuses here, and each call would compile anew
            return function(*args)
        results = jax.jit(lambda: function(*args))()  # a closure passes only what is used
        return set_xla_metadata(results, inlineable="false")

    return call if on_cpu() else function


def once[T](tree: T) -> T:
    """Store some values, which XLA's CPU fusion would otherwise work out again for each use."""
    return opaque(lambda x: x)(tree)


def when[T](condition: Any, function: Callable[[T], T], carry: T) -> T:
    """Apply `function` or not. XLA updates a loop's carry in place, but copies a `cond`'s.

    The call is opaque, or XLA would hoist work out of the loop, and so always do it.
    """
    start = jnp.asarray(condition), carry
    return lax.while_loop(lambda c: c[0], lambda c: (~c[0], opaque(function)(c[1])), start)[1]
