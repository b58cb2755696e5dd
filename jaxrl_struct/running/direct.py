"""Running a call that no JAX transformation encloses as one CPU kernel.

A kernel needs compiler options, which only the outermost `jit` can set.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any

import jax

from jaxrl_struct.core.fields import is_traced
from jaxrl_struct.core.staging import on_cpu
from jaxrl_struct.running.devices import Mode
from jaxrl_struct.running.kernels import Compilable


def is_direct(arguments: Any) -> bool:
    """Return whether a call with these arguments runs at once on the default CPU, undebugged."""
    debugged = jax.config.jax_disable_jit or jax.debug_nans.value  # type: ignore[attr-defined]
    if debugged or not on_cpu() or is_traced((arguments, jax.device_put(0))):  # traced in any jit
        return False
    return not any(getattr(leaf, "committed", False) for leaf in jax.tree.leaves(arguments))


def in_kernel[T](
    function: Callable[..., T], static: tuple[Hashable, ...], arguments: Any, wide_work: bool
) -> T:
    """Return `function(*static, *arguments)`, compiled once for arguments of these types."""
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple(map(jax.typeof, leaves))
    return _compiled(function, static, structure, types, wide_work, Mode.current())(*arguments)


@lru_cache(maxsize=64)
def _compiled(function: Any, static: Any, structure: Any, types: Any, wide: bool, _: Mode) -> Any:
    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types)
    call = Compilable(partial(function, *static), structure.unflatten(shapes), True, wide_work=wide)
    call.compile()
    return call.compiled
