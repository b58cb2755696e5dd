"""Structured reinforcement learning in JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxrl_struct import (
        agents,
        core,
        envs,
        experiments,
        fitting,
        language,
        networks,
        ops,
        options,
        plots,
        populations,
        scenes,
        tuning,
    )
    from jaxrl_struct.core import (
        Agent,
        DeepAgent,
        Environment,
        Options,
        Params,
        Rollout,
        Spec,
        Transition,
    )
    from jaxrl_struct.envs import make
    from jaxrl_struct.fitting import fit, regressors
    from jaxrl_struct.running import (
        FailedRunsError,
        History,
        Player,
        check_agent,
        check_environment,
        final_state,
        first_states,
        load,
        map_runs,
        replay,
        save,
        self_play,
        simulate,
        sweep,
        train,
        transplant,
    )
    from jaxrl_struct.tuning import tune

__all__ = [
    "Agent",
    "DeepAgent",
    "Environment",
    "FailedRunsError",
    "History",
    "Options",
    "Params",
    "Player",
    "Rollout",
    "Spec",
    "Transition",
    "agents",
    "check_agent",
    "check_environment",
    "core",
    "envs",
    "experiments",
    "final_state",
    "first_states",
    "fit",
    "fitting",
    "language",
    "load",
    "make",
    "map_runs",
    "networks",
    "ops",
    "options",
    "plots",
    "populations",
    "regressors",
    "replay",
    "save",
    "scenes",
    "self_play",
    "simulate",
    "sweep",
    "train",
    "transplant",
    "tune",
    "tuning",
]

_PACKAGES = (
    "core",
    "ops",
    "scenes",
    "populations",
    "language",
    "envs",
    "networks",
    "options",
    "agents",
    "running",
    "fitting",
    "tuning",
    "plots",
    "experiments",
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line's `--help` does not wait for jax."""
    if name in _PACKAGES:
        import_module(f"{__name__}.core")  # first, as it has a quicker way to import gymnax
        return import_module(f"{__name__}.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in __all__:
        packages = map(__getattr__, ("core", "envs", "running", "fitting", "tuning"))
        home = next(package for package in packages if name in package.__all__)
        return globals().setdefault(name, getattr(home, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
