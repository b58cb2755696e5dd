"""Taking traced programs apart."""

from collections.abc import Iterable, Sequence
from typing import Any

import jax
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var


def evaluate(whole: Jaxpr, equations: Any, inputs: Any, outputs: Any, *values: Any) -> list[Any]:
    """Run some of a program's equations, with `values` as their `inputs`."""
    names = whole.debug_info.with_unknown_names()
    part = whole.replace(
        constvars=[], invars=inputs, outvars=outputs, eqns=equations, debug_info=names
    )
    return jax.core.eval_jaxpr(part, [], *values)  # type: ignore[attr-defined]


def variables(atoms: Iterable[Any]) -> dict[Var, None]:
    """Return the atoms that are variables, as a set that keeps its order."""
    return dict.fromkeys(atom for atom in atoms if not isinstance(atom, Literal))


def inputs_of(equations: Iterable[JaxprEqn]) -> dict[Var, None]:
    """Return the variables that the equations read."""
    return variables(atom for equation in equations for atom in equation.invars)


def needed(equations: Sequence[JaxprEqn], outputs: Sequence[Any]) -> list[JaxprEqn]:
    """Drop what no output depends on, such as signals that nobody records."""
    live, kept = variables(outputs), []
    for equation in reversed(equations):
        if equation.effects or any(v in live for v in equation.outvars):
            live |= inputs_of([equation])
            kept.append(equation)
    return kept[::-1]
