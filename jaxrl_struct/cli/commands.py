"""The commands and their options."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from jaxrl_struct.cli.benchmarking import benchmark
from jaxrl_struct.cli.fitting import fit
from jaxrl_struct.cli.reproducing import reproduce
from jaxrl_struct.cli.values import agent_class, assignments, value, values

_ENTRIES_AT_ONCE = 2**20

app = typer.Typer(
    help="Structured reinforcement learning in JAX.", add_completion=False, rich_markup_mode=None
)


@app.command("list")
def list_names() -> None:
    """List the experiments, agents and environments."""
    from jaxrl_struct import agents, envs, experiments

    kinds = ("experiment", "agent", "environment")
    catalogues = (experiments.EXPERIMENTS, agents.AGENTS, envs.ENVIRONMENTS)
    for kind, catalogue in zip(kinds, catalogues, strict=True):
        for name, entry in catalogue.items():
            print(f"{kind:<12} {name:<25} {(entry.__doc__ or ' ').splitlines()[0]}")
    for name in envs.registry.gymnax.registered_envs:  # type: ignore[attr-defined]
        print(f"{'environment':<12} {name:<25} From gymnax.")


app.command()(reproduce)


@app.command()
def sweep(
    agent: Annotated[str, Option(help="A name from `list`, or FILE.py:CLASS for your own.")],
    env: Annotated[str, Option(help="A name from `list`.")],
    seeds: Annotated[str, Option(help="A count, or seed numbers such as 3,7,11.")],
    out: Annotated[Path | None, Option(help="The netCDF file to write, or to resume.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace results of other settings.")
    ] = False,
    episodes: Annotated[int | None, Option(help="Episodes in each run.")] = None,
    steps: Annotated[int | None, Option(help="Or steps in each run.")] = None,
    window: Annotated[int | None, Option(help="Steps to a window of results.")] = None,
    fixed: Annotated[list[str] | None, Option("--set", help="FIELD=VALUE; repeatable.")] = None,
    map_file: Annotated[
        Path | None, Option("--map", help="A text file with a map, for Rooms.")
    ] = None,
    grid: Annotated[list[str] | None, Option(help="FIELD=VALUE,VALUE,...; repeatable.")] = None,
    record: Annotated[list[str] | None, Option(help="SIGNAL,SIGNAL,... to keep by step.")] = None,
    start: Annotated[
        Path | None,
        Option(help="Go on from the final states in this file.", exists=True, dir_okay=False),
    ] = None,
    learn: Annotated[bool, Option(help="Turn learning off to evaluate.")] = True,
    final_states: Annotated[
        bool, Option("--final-states", help="Keep the agents' states.")
    ] = False,
    keep_failed: Annotated[bool, Option("--keep-failed", help="Mark non-finite runs.")] = False,
    checkpoint: Annotated[
        Path | None, Option(help="A folder from which a deep agent's training resumes.")
    ] = None,
) -> None:
    """Run an agent over seeds and a grid, print the means, and save the runs."""
    from jaxrl_struct import running

    changes = assignments("--set", fixed, value) | ({"map": map_file} if map_file else {})
    runs = running.sweep(
        *_configured(agent, env, changes),
        seeds=value(seeds),
        episodes=episodes,
        steps=steps,
        window=window,
        grid=assignments("--grid", grid, values),
        record=[name.strip() for names in record or () for name in names.split(",")],
        start=running.load(start) if start else None,
        learn=learn,
        final_states=final_states,
        keep_failed=keep_failed,
        checkpoint=checkpoint,
        out=out,
        overwrite=overwrite,
    )
    _print_totals(runs)
    print(f"Wrote {out}" if out else "Nothing saved; --out FILE keeps the runs")


app.command()(fit)
app.command()(benchmark)


def _configured(agent_name: str, env_name: str, fixed: dict[str, Any]) -> tuple[Any, Any, Any]:
    from jaxrl_struct import envs
    from jaxrl_struct.running.plan import find_field

    owners = {"agent": agent_class(agent_name)(), "env": envs.make(env_name)[1]}
    changes: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
    for key, given in fixed.items():
        owner, field = find_field(owners, "--set", key)
        changes[owner][field.name] = given
    return owners["agent"].replace(**changes["agent"]), *envs.make(env_name, **changes["env"])


def _print_totals(runs: Any) -> None:
    along, names = (
        ("episode", ["steps", "reward"])
        if "episode" in runs.dims
        else ("step", ["reward", "episodes"])
    )
    seeds, totals = runs.sizes["seed"], []
    at_once = max(_ENTRIES_AT_ONCE * seeds // runs["reward"].size, 1)  # a large file is read lazily
    for first in range(0, seeds, at_once):
        some = runs[names].isel(seed=slice(first, first + at_once)).astype(float)
        totals.append(some.sum(along, skipna=False).sum("seed"))
    means = sum(totals) / (~runs["failed"]).sum("seed")
    table = means.to_dataframe().reset_index() if means.dims else means.to_pandas().to_frame().T
    print(f"Totals per run, mean of {runs.sizes['seed']:,} seeds:")
    print(table.round(dict.fromkeys(names, 2)).to_string(index=False))
