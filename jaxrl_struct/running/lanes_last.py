"""A `vmap` that keeps the batch axis last in every intermediate value.

A trial model works on tables of a few entries. With the batch axis first, as `vmap` leaves it,
the innermost loop of each operation runs over those few entries and stays scalar. With the batch
axis last it runs over the lanes, and fills a CPU's vector registers.

XLA also fuses a value into the loops that broadcast it, and works it out again for every entry of
their results. So such values are stored first.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Literal

from jaxrl_struct.core.small import MOST_SLICES, look_up
from jaxrl_struct.core.staging import once
from jaxrl_struct.running.jaxprs import evaluate, inputs_of, needed

_ELEMENTWISE = {
    *("add", "add_any", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "round"),
    *("exp", "expm1", "log", "log1p", "logistic", "tanh", "sqrt", "rsqrt", "square", "floor"),
    *("pow", "integer_pow", "eq", "ne", "lt", "le", "gt", "ge", "is_finite", "and", "or", "not"),
    *("xor", "shift_left", "shift_right_logical", "select_n", "convert_element_type"),
    *("erf_inv", "stop_gradient"),
}
_REDUCTIONS = {"reduce_sum": lax.add, "reduce_max": lax.max, "reduce_min": lax.min}
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}


def across_lanes[T](function: Callable[..., T], lanes: int) -> Callable[..., T]:
    """Return `jax.vmap(function, -1, -1)`, laid out as the module describes.

    Custom derivatives are dropped, so take any derivative inside `function`.
    """

    def call(*args: Any) -> T:
        one = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), args)
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*one)
        results = _Interpreter(lanes).on_arrays(closed, [], jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return call


@dataclasses.dataclass(eq=False)
class _Value:
    """An array, whether it has a lane axis, and whether it has to be worked out from others."""

    array: Any
    by_lane: bool = True
    computed: bool = True

    def store(self) -> None:
        if self.by_lane and self.computed:
            self.array, self.computed = once(self.array), False


@dataclasses.dataclass(frozen=True)
class _Interpreter:
    lanes: int

    def on_arrays(self, closed: Any, constants: list[_Value], arrays: list[Any]) -> list[Any]:
        arguments = [*constants, *(_Value(x, computed=False) for x in arrays)]
        return [self._full(result) for result in self._run(closed, arguments)]

    def _run(self, closed: Any, arguments: Sequence[_Value]) -> list[_Value]:
        program = closed.jaxpr
        known = {v: _Value(x, False) for v, x in zip(program.constvars, closed.consts, strict=True)}
        known |= zip(program.invars, arguments, strict=True)

        def value(atom: Any) -> _Value:
            if isinstance(atom, Literal):
                return _Value(jnp.asarray(atom.val, getattr(atom.aval, "dtype", None)), False)
            return known[atom]

        for equation in needed(program.eqns, program.outvars):
            results = self._own_rule(equation, list(map(value, equation.invars)))
            if results is None:
                results = _by_vmap(program, equation, {v: known[v] for v in inputs_of([equation])})
            known |= zip(equation.outvars, results, strict=True)
        return list(map(value, program.outvars))

    def _own_rule(self, equation: JaxprEqn, operands: list[_Value]) -> list[_Value] | None:
        name, params = equation.primitive.name, equation.params
        if name in _CALLS:
            return self._run(params[_CALLS[name]], operands)
        if not equation.outvars or not any(x.by_lane for x in operands):
            return None
        shape, first = getattr(equation.outvars[0].aval, "shape", ()), operands[0]
        if name in _ELEMENTWISE:
            widened = (self._full(x, shape) for x in operands)
            return [_Value(equation.primitive.bind(*widened, **params))]
        if name == "broadcast_in_dim":
            if first.array.size < math.prod(shape) * self.lanes:
                first.store()
            axes = *params["broadcast_dimensions"], len(shape)
            array = lax.broadcast_in_dim(first.array, (*shape, self.lanes), axes)
            return [_Value(array, computed=first.computed)]
        if name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
            return [_Value(first.array.reshape(*shape, self.lanes), computed=first.computed)]
        if name == "unstack":
            parts = jnp.unstack(first.array, axis=params["axis"])
            return [_Value(part, computed=first.computed) for part in parts]
        if name in ("stack", "concatenate"):
            return [_Value(equation.primitive.bind(*map(self._full, operands), **params))]
        if name == "dynamic_slice":
            return [_Value(self._dynamic_slice(shape, *operands))]
        if name in _REDUCTIONS and first.array.size:
            axes = sorted(params["axes"], reverse=True)
            return [_Value(reduce(partial(_halved, _REDUCTIONS[name]), axes, first.array))]
        if name == "optimization_barrier":
            for operand in operands:
                operand.store()
            return operands
        if name == "while":
            return self._while(params, operands)
        return None

    def _dynamic_slice(self, shape: tuple[int, ...], table: _Value, *corner: _Value) -> Any:
        """Read each entry of the slice by its place in the flattened table."""
        sizes = table.array.shape[: len(shape)]
        first = 0
        for start, size, length in zip(corner, sizes, shape, strict=True):
            first = first * size + jnp.clip(self._full(start).astype(int), 0, size - length)
        table.store()
        flat, stride = jnp.ravel(table.array), self.lanes if table.by_lane else 1
        first = once(first * stride + table.by_lane * np.arange(self.lanes, dtype=np.int32))
        offsets = stride * np.asarray(np.ravel_multi_index(tuple(np.indices(shape)), sizes))
        if not 0 < offsets.size <= MOST_SLICES:
            return look_up(flat, first + offsets[..., None])
        # One gather for all entries would work out each one's place by division.
        entries = [look_up(flat, first + offset) for offset in offsets.ravel().tolist()]
        return jnp.stack(entries).reshape(*shape, self.lanes)

    def _while(self, params: Any, operands: list[_Value]) -> list[_Value]:
        """Loop until every lane is done, holding those that are."""
        tests, both = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        for constant in operands[:both]:
            constant.store()

        def tested(carry: list[Any]) -> tuple[Any, list[Any]]:
            return self.on_arrays(params["cond_jaxpr"], operands[:tests], carry)[0], carry

        def body(loop: tuple[Any, list[Any]]) -> tuple[Any, list[Any]]:
            going, old = loop
            new = self.on_arrays(params["body_jaxpr"], operands[tests:both], old)
            return tested([jnp.where(going, *pair) for pair in zip(new, old, strict=True)])

        start = tested([self._full(x) for x in operands[both:]])
        return [_Value(x, computed=False) for x in lax.while_loop(_any_going, body, start)[1]]

    def _full(self, value: _Value, shape: Any = None) -> Any:
        """Return a value with a lane axis, broadcast to `shape` in each lane."""
        own = value.array.shape[: value.array.ndim - value.by_lane]
        shape = own if shape is None else shape
        if math.prod(own) < math.prod(shape):
            value.store()
        array = value.array if value.by_lane else jnp.expand_dims(value.array, -1)
        return jnp.broadcast_to(array, (*shape, self.lanes))


def _halved(combine: Callable[[Any, Any], Any], x: Any, axis: int) -> Any:
    """Reduce an axis by combining its halves, since XLA's own reduction is a scalar loop."""
    x = jnp.moveaxis(x, axis, 0)
    while half := len(x) // 2:
        x = jnp.concatenate([combine(x[:half], x[half : 2 * half]), x[2 * half :]])
    return x[0]


def _any_going(loop: tuple[Any, Any]) -> Any:
    return loop[0].any()


def _by_vmap(program: Any, equation: JaxprEqn, operands: dict[Any, _Value]) -> list[_Value]:
    def alone(*arrays: Any) -> list[Any]:
        return evaluate(program, [equation], list(operands), equation.outvars, *arrays)

    axes = [-1 if x.by_lane else None for x in operands.values()]
    batched = jax.vmap(alone, axes, -1) if any(axes) else alone
    return [_Value(x, any(axes)) for x in batched(*(x.array for x in operands.values()))]
