"""Carrying trained weights into another deep agent."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxrl_struct.core import DeepAgent
from jaxrl_struct.running.arguments import checked_learner, checked_task
from jaxrl_struct.running.deep.arenas import arena_of
from jaxrl_struct.running.devices import full_precision
from jaxrl_struct.running.states import by_name, stored

_WEIGHTS = "state.weights."


@full_precision()
def transplant(
    runs: xr.Dataset | Sequence[xr.Dataset], agent: DeepAgent, env: Any, params: Any = None
) -> xr.Dataset:
    """Return untrained states of `agent`, for `start=`, that have what fits of the weights of `runs`.

    A layer is copied if its name and shapes are the same. The optimiser and the schedules start
    afresh. With several `runs`, of the same seeds, each layer comes from the first that has it.
    The attribute `copied` lists the layers.
    """
    agent, (env, params) = checked_learner(agent), checked_task(env, params)
    sources = [runs] if isinstance(runs, xr.Dataset) else list(runs)
    if not isinstance(agent, DeepAgent):
        raise ValueError(f"transplant is for deep agents; give {type(agent).__name__} start=runs")
    if not sources or not all(isinstance(x, xr.Dataset) and "seed" in x.dims for x in sources):
        raise ValueError("runs must come from jrs.sweep, and still have their dimension seed")
    seeds = sources[0]["seed"]
    if not all(np.array_equal(seeds, x["seed"]) for x in sources):
        raise ValueError("all the runs must have the same seeds")
    arena = arena_of(env, params, agent.num_envs)
    untrained = jax.vmap(lambda seed: arena.untrained(jax.random.key(seed), agent, params))
    variables = {
        name: xr.DataArray(
            np.asarray(x), dims=["seed", *(f"{name}_{i}" for i in range(x.ndim - 1))]
        )
        for name, x in by_name(stored(jax.jit(untrained)(seeds.values))).items()
    }
    layers: dict[str, list[str]] = {}
    for name in (name for name in variables if name.startswith(_WEIGHTS)):
        layer, _, part = name.rpartition(".")
        layers.setdefault(layer if part in ("kernel", "bias") else name, []).append(name)
    copied = []
    for layer, names in layers.items():
        fitting = (x for x in sources if all(_fits(x, name, variables[name]) for name in names))
        if (source := next(fitting, None)) is not None:
            variables |= {name: source[name] for name in names}
            copied.append(layer.removeprefix(_WEIGHTS))
    if not copied:
        raise ValueError(
            "no layer of runs fits this agent; they need final_states=True, and a network with "
            "layers of the same names and shapes"
        )
    for name in [x for x in variables if x.startswith("state.target.")]:
        weights = variables[own := name.replace("state.target.", _WEIGHTS)]
        variables[name] = weights.rename(
            {x: str(x).replace(own, name) for x in weights.dims if own in str(x)}
        )
    return xr.Dataset(variables, {"seed": seeds}, {"copied": " ".join(copied)})


def _fits(source: xr.Dataset, name: str, fresh: xr.DataArray) -> bool:
    def own_sizes(variable: xr.DataArray) -> list[int]:
        return [size for dim, size in variable.sizes.items() if str(dim).startswith(f"{name}_")]

    return name in source and own_sizes(source[name]) == own_sizes(fresh)
