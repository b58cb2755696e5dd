"""Declaring the fields of agents and task parameters, and checking them on the host."""

import dataclasses
import inspect
import math
from collections.abc import Mapping
from typing import Any, Self

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from jaxrl_struct.core.domains import COUNT, REAL, Domain, Interval, any_arrays, flag
from jaxrl_struct.core.names import require_known

Scalar = float | Float[Array, ""]
Fit = tuple[float, float] | list[Any] | None


def param(default: Any, domain: Domain = REAL, *, fit: Fit = None) -> Any:
    """Declare a field that compiled code receives as an array.

    `fit` says how to estimate it from data: a `(low, high)` search range, a list of values, or
    None to hold it fixed.
    """
    return struct.field(default=default, metadata={"domain": domain, "fit": fit})


def static(default: Any, domain: Domain | None = None, *, fit: Fit = None) -> Any:
    """Declare a field that sets a shape or selects code, so that each value compiles anew."""
    return struct.field(pytree_node=False, default=default, metadata={"domain": domain, "fit": fit})


class Settings(struct.PyTreeNode):
    """A frozen pytree of named fields, which answers a misspelt one with the nearest.

    A subclass that only gives an inherited field a new default keeps the field's declaration.
    """

    # JAX takes dataclasses with the same fields for one structure, and would then run one
    # class's compiled code for another. This field, always the class, tells them apart.
    _type: Any = struct.field(pytree_node=False, default=None, kw_only=True, repr=False)

    def __init_subclass__(cls, **options: Any) -> None:
        parents = [base for base in reversed(cls.__bases__) if dataclasses.is_dataclass(base)]
        inherited = {name: x for base in parents for name, x in fields_of(base).items()}
        for name, field in inherited.items():
            if name in vars(cls) and not isinstance(vars(cls)[name], dataclasses.Field):
                cls.__annotations__ = {name: field.type} | inspect.get_annotations(cls)
                setattr(
                    cls, name, dataclasses.field(default=vars(cls)[name], metadata=field.metadata)
                )
        super().__init_subclass__(**options)

    def __new__(cls, *_: Any, **values: Any) -> Self:
        for name in values.keys() - {"_type"} - (fields := fields_of(cls)).keys():
            require_known(f"{cls.__name__} field", name, fields)
        return super().__new__(cls)


Settings._type = property(type, lambda *_: None)


def fields_of(settings: Any) -> dict[str, dataclasses.Field[Any]]:
    """Return the fields of an agent, or of any environment's parameters, by name."""
    return {field.name: field for field in dataclasses.fields(settings) if field.name != "_type"}


def is_static(field: dataclasses.Field[Any]) -> bool:
    """Return whether a field is part of the pytree's structure and not one of its leaves."""
    return not field.metadata.get("pytree_node", True)


def is_traced(tree: Any) -> bool:
    """Return whether any leaf is being traced, and so has no value to check."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))  # type: ignore


def checked_value(field: dataclasses.Field[Any], value: Any) -> Any:
    """Return a field's value in canonical form, or raise a ValueError that names the field."""
    if not is_static(field) and is_traced(value):
        return value
    value = (field.metadata.get("domain") or _undeclared_domain(field))(field.name, value)
    return _hashable(field.name, value) if is_static(field) else value


def checked[T](settings: T, changes: Mapping[str, Any] | None = None) -> T:
    """Return `settings` with `changes` applied, and every field checked and in canonical form."""
    fields, changes = fields_of(settings), changes or {}
    for name in changes:
        require_known(f"{type(settings).__name__} field", name, fields)
    values = {name: changes.get(name, getattr(settings, name)) for name in fields}
    return type(settings)(**{name: checked_value(fields[name], values[name]) for name in fields})


def _undeclared_domain(field: dataclasses.Field[Any]) -> Domain:
    """Infer a domain from the annotation and the default, as for gymnax's own parameters."""
    default = field.default
    if field.name == "max_steps_in_episode":
        return COUNT
    if isinstance(default, bool):
        return flag
    if field.type in (int, "int") and isinstance(default, int):
        return Interval(integer=True)
    if is_static(field):
        return lambda _, value: value
    if field.type in (float, "float", Scalar) or isinstance(default, int | float):
        return _floats
    return any_arrays


def _floats(name: str, value: Any) -> Any:
    if value is None or (isinstance(value, float) and math.isinf(value)):
        return any_arrays(name, value)
    return Interval(ranks=(0, 1, 2))(name, value)


def _hashable(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if type(value) in (list, tuple):
        return tuple(_hashable(name, item) for item in value)
    if value.__hash__ is None:
        raise ValueError(f"{name} is static, so it must be hashable; {value!r} is not")
    return value
