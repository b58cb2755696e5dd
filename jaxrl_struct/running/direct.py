"""Running a call that no JAX transformation encloses as one CPU kernel.

A kernel needs compiler options, which only the outermost `jit` can set.
"""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from functools import lru_cache, partial
from typing import Any

import jax

from jaxrl_struct.core.staging import is_eager, on_cpu
from jaxrl_struct.running.devices import Mode
from jaxrl_struct.running.kernels import Compilable

# JAX traces this anew for each of its settings, and after `jax.clear_caches`.
_nothing = jax.jit(lambda: None)


def is_direct(arguments: Any) -> bool:
    """Return whether a call with these arguments runs at once on the default CPU, undebugged."""
    checks = jax.debug_nans.value or jax.debug_infs.value
    if checks or jax.config.jax_disable_jit or not on_cpu() or not is_eager():  # type: ignore
        return False
    return not any(getattr(leaf, "committed", False) for leaf in jax.tree.leaves(arguments))


def in_kernel[T](
    function: Callable[..., T], static: tuple[Hashable, ...], arguments: Any, wide_work: bool
) -> T:
    """Return `function(*static, *arguments)`, compiled again only when `jit` would."""
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple(map(jax.typeof, leaves))
    compiled = _compiled(function, static, structure, types, wide_work, _nothing.trace().jaxpr)
    return _interruptibly(partial(compiled, *arguments))


@lru_cache(maxsize=64)
def _compiled(function: Any, static: Any, structure: Any, types: Any, wide: bool, _: Any) -> Any:
    shapes = (jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types)
    call = Compilable(partial(function, *static), structure.unflatten(shapes), True, wide_work=wide)
    call.compile()
    return call.compiled


def _interruptibly[T](call: Callable[[], T]) -> T:
    """XLA may run a kernel on the calling thread, which then does not hear Ctrl-C."""
    outcome, mode = Future[T](), Mode.current()

    def work() -> None:
        try:
            with mode.entered():
                outcome.set_result(jax.block_until_ready(call()))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()  # a pool's thread would hold up the exit
    return outcome.result()
