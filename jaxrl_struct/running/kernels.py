"""Compiling a whole loop into one CPU kernel.

XLA's CPU runtime dispatches each fused operation on its own, at some 50 ns, which is more than a
whole step of a tabular learner. A call marked `xla_cpu_small_call` is instead emitted as one LLVM
function, loops included. XLA marks only very small loops itself, so we mark ours.
"""

import dataclasses
import math
import os
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn

from jaxrl_struct.running.devices import Devices
from jaxrl_struct.running.packing import Packed

KERNEL_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # Library calls and thread pools are out of a kernel's reach.
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}
# LLVM unrolls a short loop before it tries to vectorise it, and then often leaves it scalar.
_LESS_UNROLLING = {"xla_backend_optimization_level": 2}

# Primitives that need XLA's runtime, by a part of their names.
_NEED_RUNTIME = (
    *("sort", "top_k", "fft", "conv_general", "callback", "debug", "ffi", "rng_", "_scatter"),
    *("cholesky", "eig", "lu_", "geqrf", "svd", "solve", "schur", "householder", "hessenberg"),
)
_LARGEST_PRODUCT = 4096  # entries of an operand, past which a matrix library is faster


@dataclasses.dataclass
class Compilable:
    """A function of arguments with given shapes, compiled as one kernel if asked and able.

    The shapes are those on each of the `devices`.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    in_kernel: bool
    donated: tuple[int, ...] = ()
    wide_work: bool = False
    devices: Devices = Devices()  # noqa: RUF009
    compiled: Any = None

    def __post_init__(self) -> None:
        self._compiling = threading.RLock()
        if self.in_kernel and not fits_in_kernel(self.traced.jaxpr):
            self._leave_kernel()

    @cached_property
    def traced(self) -> Any:
        """The function, traced but not compiled."""
        function = as_kernel(self.function) if self.in_kernel else self.function
        options = KERNEL_OPTIONS | (_LESS_UNROLLING if self.wide_work else {})
        options = options if self.in_kernel else None
        function = self.devices.on_each(function)
        jitted = jax.jit(function, donate_argnums=self.donated, compiler_options=options)
        return jitted.trace(*self.devices.shapes(self.arguments))

    def compile(self) -> None:
        """Make the executable, once."""
        with self._compiling:
            try:
                self.compiled = self.compiled or self.traced.lower().compile()
            except jax.errors.JaxRuntimeError:  # an operation that `fits_in_kernel` does not know
                if not self.in_kernel:
                    raise
                self._leave_kernel()
                self.compile()

    def _leave_kernel(self) -> None:
        self.in_kernel = False
        del self.traced


def as_kernel[T](function: Callable[..., T]) -> Callable[..., T]:
    """Mark `function` to be emitted whole. Jit the result itself, with `KERNEL_OPTIONS`.

    XLA aborts on a kernel with a parameter that it does not use. So the kernel takes only real
    arguments, never constants that XLA would fold away, and hands them all to an inner call.
    """

    def unfused(inner: Callable[..., Any], **metadata: str) -> Callable[..., Any]:
        return lambda *args: set_xla_metadata(jax.jit(inner)(*args), inlineable="false", **metadata)

    kernel = unfused(
        unfused(lambda packed: Packed.of(function(*packed.unpacked()))), xla_cpu_small_call="true"
    )
    return lambda *args: kernel(Packed.of(args)).unpacked()


def fits_in_kernel(program: ClosedJaxpr) -> bool:
    """Return whether every operation of a traced program can run inside a kernel."""
    if os.environ.get("JAXRL_STRUCT_KERNELS") == "0":
        return False
    return not any(map(_needs_runtime, _equations(program.jaxpr)))


def _equations(program: Any) -> Iterator[JaxprEqn]:
    for equation in program.eqns:
        yield equation
        for inner in jax.tree.leaves(list(equation.params.values())):
            if isinstance(inner, Jaxpr | ClosedJaxpr):
                yield from _equations(getattr(inner, "jaxpr", inner))


def _needs_runtime(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    shapes = [getattr(operand.aval, "shape", ()) for operand in equation.invars]
    if name.startswith("scatter"):  # XLA turns a scatter to one place into a plain write
        return math.prod(shapes[1][:-1]) > 1
    if name == "dot_general":
        return max(map(math.prod, shapes)) > _LARGEST_PRODUCT
    return name in ("lu", "qr") or any(part in name for part in _NEED_RUNTIME)
