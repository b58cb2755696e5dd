"""Agents' states as variables of a Dataset, and back."""

import os
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from jaxrl_struct.core import Agent, DeepAgent, Environment, checked
from jaxrl_struct.core.domains import is_key
from jaxrl_struct.running.adapter import as_environment
from jaxrl_struct.running.deep.arenas import arena_of
from jaxrl_struct.running.plan import Plan


def final_state(run: xr.Dataset, agent: Agent | DeepAgent, env: Any, params: Any) -> Any:
    """Return the final state of one run, selected from a sweep made with `final_states=True`."""
    fresh = fresh_state(checked(agent), as_environment(env), params)
    return jax.device_put(restored(stored_leaves(run, fresh), fresh))


def stored_leaves(run: xr.Dataset, fresh: Any) -> list[Any]:
    """Return the arrays of one run's state, which has the parts of `fresh`."""
    variables = _variables(run, fresh)
    for name, variable in variables.items():
        for dim in _run_dims(name, variable):
            raise ValueError(f"this takes one run; select one {dim} with .sel({dim}=...)")
    return [variable.values for variable in variables.values()]


def fresh_state(agent: Agent | DeepAgent, env: Environment, params: Any) -> Any:
    """Return the shapes of an untrained agent's state."""
    if isinstance(agent, DeepAgent):
        arena = arena_of(env, checked(params), agent.num_envs)
        return jax.eval_shape(arena.untrained, jax.random.key(0), agent, params)

    def untrained(agent: Agent, params: Any) -> Any:
        return agent.init(jax.random.key(0), agent.practice(env, None, True).spec(params))

    return jax.eval_shape(untrained, agent, params)


def by_name(state: Any) -> dict[str, Any]:
    """Return a state's leaves under their names in a Dataset, such as `state.counts.visits`."""
    return {
        f"state.{jax.tree_util.keystr(path, simple=True, separator='.') or 'value'}": leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


def stored(state: Any) -> Any:
    """Return a state in types that netCDF holds: keys as integers, and half floats widened."""

    def plain(leaf: Any) -> Any:
        if is_key(leaf):
            return jax.random.key_data(leaf)
        is_half = getattr(leaf, "dtype", None) in (jnp.bfloat16, jnp.float16)
        return leaf.astype(np.float32) if is_half else leaf

    return jax.tree.map(plain, state)


def restored(leaves: list[Any], fresh: Any) -> Any:
    """Rebuild a state shaped like `fresh` from its stored leaves."""
    models, structure = jax.tree.flatten(fresh)
    return structure.unflatten(
        jax.random.wrap_key_data(leaf, dtype=model.dtype)
        if is_key(model)
        else leaf.astype(model.dtype, copy=False)
        for model, leaf in zip(models, leaves, strict=True)
    )


def require_same_parts(start: Any, fresh: Any) -> None:
    """Raise a ValueError unless `start` has the parts of this agent's state."""
    given, needed = set(start), set(by_name(fresh))
    if given != needed:
        raise ValueError(
            "start is not a state of this agent: they differ in "
            f"{', '.join(sorted(given ^ needed)[:3])}; continue with the agent that was trained, "
            "in the same kind of task"
        )


def require_one_shape(states: list[Any]) -> None:
    """Raise a ValueError unless the final states of all groups fit in the same arrays."""
    if len({tuple(x.shape for x in jax.tree.leaves(state)) for state in states}) > 1:
        raise ValueError("grid changes the shape of final_states; sweep each such value on its own")


class Starts:
    """The trained state that each run of a plan starts from.

    A Dataset is matched by label on the dimensions it has, and shared along the others. If it
    has none of the seeds but has as many, they are paired in order. Any other `start` is one
    state for all runs.
    """

    def __init__(self, start: Any, plan: Plan, fresh: Any) -> None:
        self._positions: dict[str, Any] = {}
        if isinstance(start, str | os.PathLike):
            raise ValueError(f"start takes runs or a state; open the file with jrs.load({start!r})")
        if not isinstance(start, xr.Dataset):
            require_same_parts(by_name(start), fresh)
            self._leaves = [((), np.asarray(x)) for x in jax.tree.leaves(stored(start))]
            return
        self._leaves = [
            (dims := _run_dims(name, variable), variable.transpose(*dims, ...).values)
            for name, variable in _variables(start, fresh).items()
        ]
        for dim in {dim for dims, _ in self._leaves for dim in dims}:
            if dim not in plan.dims:
                raise ValueError(f"start varies in {dim}; put that key in grid, or .sel one value")
            labels = plan.coords[dim]
            positions = start.indexes[dim].get_indexer(labels)
            if dim == "seed" and (positions < 0).all() and len(labels) == start.sizes[dim]:
                positions = np.arange(len(labels))
            for label in labels[positions < 0]:
                raise ValueError(f"start has no run with {dim}={label}; ask for those it has")
            self._positions[dim] = positions

    def by_seed(self) -> tuple[list[Any], list[Any]]:
        """Return the leaves that all seeds share, and the others with a row for each seed."""
        shared, own = [], []
        for dims, values in self._leaves:
            for axis, dim in enumerate(dims):
                values = values.take(self._positions[dim], axis)
            if "seed" in dims:
                own.append(np.moveaxis(values, dims.index("seed"), 0))
            else:
                shared.append(values)
        return shared, own

    def batch(self, indices: Mapping[str, Any]) -> list[Any]:
        """Return the stored leaves of some runs' states, each with a leading axis."""
        runs = len(indices["seed"])
        return [
            values[tuple(self._positions[dim][indices[dim]] for dim in dims)]
            if dims
            else np.broadcast_to(values, (runs, *values.shape))
            for dims, values in self._leaves
        ]


def _variables(runs: xr.Dataset, fresh: Any) -> dict[str, xr.DataArray]:
    names = [name for name in map(str, runs) if name.startswith("state.")]
    if not names:
        raise ValueError("these runs hold no agent states; make them with final_states=True")
    require_same_parts(names, fresh)
    return {name: runs[name] for name in by_name(fresh)}


def _run_dims(name: str, variable: xr.DataArray) -> tuple[str, ...]:
    return tuple(dim for dim in map(str, variable.dims) if not dim.startswith(f"{name}_"))
