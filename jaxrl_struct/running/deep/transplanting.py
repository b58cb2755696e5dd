"""Carrying trained weights into another deep agent."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import xarray as xr

from jaxrl_struct.core import DeepAgent
from jaxrl_struct.running.arguments import checked_learner, checked_task
from jaxrl_struct.running.deep.arenas import Arena, arena_of
from jaxrl_struct.running.devices import full_precision
from jaxrl_struct.running.states import by_name, stored

_WEIGHTS = "state.weights."


@full_precision()
def transplant(
    runs: xr.Dataset | Sequence[xr.Dataset], agent: DeepAgent, env: Any, params: Any = None
) -> xr.Dataset:
    """Return untrained states of `agent`, for `start=`, with the weights of `runs` that fit.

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
    if not all(any(str(name).startswith(_WEIGHTS) for name in x) for x in sources):
        raise ValueError("runs hold no weights; make them with a deep agent and final_states=True")
    seeds = sources[0]["seed"]
    if not all(np.array_equal(seeds, x["seed"]) for x in sources):
        raise ValueError("all the runs must have the same seeds")
    fresh = _untrained(arena_of(env, params, agent.num_envs), seeds.values, agent, params)
    variables = {
        name: xr.DataArray(
            np.asarray(x), dims=["seed", *(f"{name}_{i}" for i in range(x.ndim - 1))]
        )
        for name, x in by_name(stored(fresh)).items()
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
    _require_useful([x.removeprefix(_WEIGHTS) for x in layers], copied, fresh)
    for name in [x for x in variables if x.startswith("state.target.")]:
        weights = variables[own := name.replace("state.target.", _WEIGHTS)]
        variables[name] = weights.rename(
            {x: str(x).replace(own, name) for x in weights.dims if own in str(x)}
        )
    return xr.Dataset(variables, {"seed": seeds}, {"copied": " ".join(copied)})


@partial(jax.jit, static_argnums=0)
def _untrained(arena: Arena, seeds: Any, agent: DeepAgent, params: Any) -> Any:
    return jax.vmap(lambda seed: arena.untrained(jax.random.key(seed), agent, params))(seeds)


def _require_useful(layers: list[str], copied: list[str], fresh: Any) -> None:
    """Refuse to leave a whole trunk random, or a frozen layer, which could never learn."""
    trunks = getattr(getattr(fresh, "model", None), "trunks", ())
    if not any(".params." in layer or not trunks for layer in copied):
        raise ValueError("no layer of runs has the name and shapes of one in this agent's network")
    frozen = fresh.model.frozen if trunks else ()
    for layer in layers:
        if f"{layer}.".startswith(frozen) and layer not in copied:
            raise ValueError(
                f"{layer} is frozen, but no layer of runs fits it; add one column at a time, and "
                "keep the shape of the observations"
            )


def _fits(source: xr.Dataset, name: str, fresh: xr.DataArray) -> bool:
    def own_sizes(variable: xr.DataArray) -> list[int]:
        return [size for dim, size in variable.sizes.items() if str(dim).startswith(f"{name}_")]

    return name in source and own_sizes(source[name]) == own_sizes(fresh)
