"""Making a step's writes to tables fast inside a kernel, whoever wrote the step.

Two things stand in the way. XLA copies a table before writing to it unless the write provably
follows every read, so a step's cost grows with the table. And vmap turns a write to one place
into a scatter, which a kernel cannot hold. So the traced step is cut into stages: first all that
can come before some writes, as one opaque call, and then those writes, in a loop over the lanes.
A stage also ends at `lax.optimization_barrier`, which XLA's CPU fusion otherwise ignores.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jax.extend.core import JaxprEqn, Literal
from jax.ref import AbstractRef

from jaxrl_struct.core.batching import with_batch_axes
from jaxrl_struct.core.staging import opaque
from jaxrl_struct.running.jaxprs import evaluate, inputs_of, needed, variables

_LANES_UNROLLED = 8


def with_writes_in_place[T](function: Callable[..., T]) -> Callable[..., T]:
    """Return a function with the same results, staged as the module describes."""

    def call(*args: Any) -> T:
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        program = closed.jaxpr
        if any(isinstance(v.aval, AbstractRef) for x in program.eqns for v in x.outvars):
            return function(*args)  # a mutable array cannot pass from stage to stage
        known = dict(zip(program.constvars, closed.consts, strict=True))
        known |= dict(zip(program.invars, jax.tree.leaves(args), strict=True))

        def value(atom: Any) -> Any:
            return (
                jnp.asarray(atom.val, getattr(atom.aval, "dtype", None))
                if isinstance(atom, Literal)
                else known[atom]
            )

        later = needed(program.eqns, program.outvars)
        for reads, writes in list(_stages(later)):
            later = _without(later, reads)
            wanted = variables(program.outvars) | inputs_of(later)
            inputs = [v for v in inputs_of(reads) if v in known]
            outputs = [v for equation in reads for v in equation.outvars if v in wanted]
            run = partial(evaluate, program, reads, inputs, outputs)
            known |= zip(outputs, (opaque(run) if later else run)(*map(value, inputs)), strict=True)
            later = _without(later, writes)
            tables = _written(writes, [list(map(value, write.invars)) for write in writes])
            known |= zip((write.outvars[0] for write in writes), tables, strict=True)
        return jax.tree.unflatten(jax.tree.structure(shapes), map(value, program.outvars))

    return call


def _stages(equations: Sequence[JaxprEqn]) -> Iterator[tuple[list[JaxprEqn], list[JaxprEqn]]]:
    """Yield other equations and then writes, putting each write off until its table is needed."""
    reads, writes = [], []
    for equation in equations:
        if any(write.outvars[0] in inputs_of([equation]) for write in writes):
            yield reads, writes
            reads, writes = [], []
        (writes if _writes_one_place(equation) else reads).append(equation)
        if equation.primitive.name == "optimization_barrier":
            yield reads, writes
            reads, writes = [], []
    yield reads, writes


def _writes_one_place(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    is_scatter = name.startswith("scatter") and equation.invars[1].aval.ndim == 1  # type: ignore
    return is_scatter or name == "dynamic_update_slice"


def _written(writes: Sequence[JaxprEqn], operands: list[list[Any]]) -> list[Any]:
    """Return the tables after the writes, each given as its table and then its other operands."""

    @custom_vmap
    def write_all(operands: list[list[Any]]) -> list[Any]:
        pairs = zip(writes, operands, strict=True)
        return [write.primitive.bind(*each, **write.params) for write, each in pairs]

    @write_all.def_vmap
    def lane_by_lane(size: int, batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        (operands,) = with_batch_axes(size, batched, arguments)

        def write_lane(tables: list[Any], lane: Any) -> tuple[list[Any], None]:
            return [
                _write_in_lane(write, table, lane, *(x[lane] for x in each[1:]))
                for write, table, each in zip(writes, tables, operands, strict=True)
            ], None

        tables, lanes = [each[0] for each in operands], jnp.arange(size, dtype=jnp.uint32)
        tables, _ = lax.scan(write_lane, tables, lanes, unroll=_LANES_UNROLLED)
        return tables, [True] * len(tables)

    return write_all(operands) if writes else []


def _write_in_lane(write: JaxprEqn, tables: Any, lane: Any, *operands: Any) -> Any:
    if write.primitive.name == "dynamic_update_slice":
        update, *corner = operands
        corner = [lane.astype(corner[0].dtype if corner else lane.dtype), *corner]
        return lax.dynamic_update_slice(tables, update[None], corner, allow_negative_indices=False)
    (index, update), axes = operands, write.params["dimension_numbers"]
    axes = axes._replace(
        inserted_window_dims=(0, *(axis + 1 for axis in axes.inserted_window_dims)),
        scatter_dims_to_operand_dims=(0, *(axis + 1 for axis in axes.scatter_dims_to_operand_dims)),
    )
    index = jnp.concatenate([lane.astype(jnp.int32)[None], index.astype(jnp.int32)])
    return write.primitive.bind(tables, index, update, **write.params | {"dimension_numbers": axes})


def _without(equations: list[JaxprEqn], done: list[JaxprEqn]) -> list[JaxprEqn]:
    places = set(map(id, done))
    return [equation for equation in equations if id(equation) not in places]
