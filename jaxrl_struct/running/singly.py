"""Taking the runs of a user's `vmap` one after another, where a CPU does that faster."""

from collections.abc import Callable
from typing import Any

import jax
from jax.custom_batching import sequential_vmap
from jax.custom_derivatives import SymbolicZero


def singly[T](function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)`, such that `vmap` makes a loop of it and branches stay real.

    `grad` cannot run that loop backwards, so derivatives come from the plain function.
    """
    leaves, structure = jax.tree.flatten(arguments)

    def flat(*leaves: Any) -> T:
        return function(*structure.unflatten(leaves))

    def tangent(values: Any, changes: Any) -> Any:
        moving = {i: x for i, x in enumerate(changes) if not isinstance(x, SymbolicZero)}

        def of_moving(given: dict[int, Any]) -> T:
            return flat(*(given.get(i, value) for i, value in enumerate(values)))

        return jax.jvp(of_moving, ({i: values[i] for i in moving},), (moving,))

    looped = jax.custom_jvp(lambda *leaves: sequential_vmap(flat)(*leaves))
    looped.defjvp(tangent, symbolic_zeros=True)
    return looped(*leaves)
