"""Bacon, Harb & Precup (2017), The option-critic architecture: four rooms with a moving goal.

The directions of the effects are the paper's. We have not seen its curves, so the numbers are
regression values from an independent compiled loop of the same algorithms.
"""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import agents, plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import OURS, Claim, Report, mean_is_positive, mean_matches
from jaxrl_struct.running import final_state, sweep

PAPER = "Bacon et al. 2017"
MOVE, EPISODES, TEMPERATURES = 1000, 2000, (0.001, 0.01, 0.1)
AGENTS = {
    "4 options": agents.OptionCritic(num_options=4),
    "8 options": agents.OptionCritic(num_options=8),
    "actor-critic": agents.ActorCritic(),
    "SARSA": agents.Sarsa(),
}
# Steps per episode with their standard errors, by temperature and span of episodes from 1.
RECOVERY = 1101, 1500
SPANS = [
    (0.001, 1, 100),
    (0.001, 901, 1000),
    (0.001, 1001, 1100),
    (0.001, *RECOVERY),
    (0.1, *RECOVERY),
]
STEPS = {
    "4 options": [(116.4, 1.33), (34.7, 0.97), (123.8, 6.69), (60.6, 2.51), (52.9, 1.7)],
    "8 options": [(129.6, 1.56), (33.0, 0.91), (111.7, 5.03), (50.9, 1.57), (71.6, 2.39)],
    "actor-critic": [(114.0, 3.45), (68.8, 3.18), (444.5, 20.92), (438.9, 20.7), (20.3, 0.38)],
    "SARSA": [(111.5, 3.56), (70.7, 3.58), (411.9, 19.91), (378.4, 16.39), (57.4, 2.16)],
}
FROZEN_TERMINATION = 73.7, 4.5
MARGINS = (0.0, 0.01, 0.1, 0.3)
BY_MARGIN = {
    "option_length": {0.0: (1.69, 0.006), 0.1: (6.11, 0.258)},
    "route_length": {0.0: (34.7, 0.97), 0.1: (50.9, 2.34)},
    "termination_near_hallways": {0.0: (0.559, 0.0008), 0.1: (0.406, 0.0013)},
    "termination_elsewhere": {0.0: (0.528, 0.0003), 0.1: (0.425, 0.001)},
}


def run(quick: bool = False) -> Report:
    """Option-critic recovers from a moved goal, at some temperatures (Bacon et al. 2017)."""
    seeds, task = 16 if quick else 400, make("FourRooms", slip="neighbour", move_goal_after=MOVE)
    grid = {"temperature": TEMPERATURES}
    runs = {
        name: sweep(agent, *task, seeds=seeds, episodes=EPISODES, grid=grid)
        for name, agent in AGENTS.items()
    }
    frozen = sweep(
        agents.OptionCritic(termination_learning_rate=0), *task, seeds=seeds, episodes=EPISODES
    )
    margins = _margins(task, seeds)
    claims = [
        *_transfer_claims(runs),
        mean_matches(
            "With β frozen at 0.5: steps in 1101-1500",
            OURS,
            _steps(frozen, *RECOVERY),
            *FROZEN_TERMINATION,
        ),
        *_margin_claims(margins),
    ]
    files = {name.lower().replace(" ", "_").replace("-", "_"): each for name, each in runs.items()}
    figures = {"transfer": _transfer_figure(runs), "options": _options_figure(task, margins)}
    return Report(claims, figures, files | {"frozen_termination": frozen, "margins": margins})


def _steps(runs: xr.Dataset, first: int, last: int) -> xr.DataArray:
    return runs["steps"].isel(episode=slice(first - 1, last)).mean("episode")


def _margins(task: Any, seeds: int) -> xr.Dataset:
    """Train for 900 episodes, and measure the options over 100 more, which get fresh seeds."""
    agent, options = AGENTS["4 options"], {"grid": {"margin": MARGINS}, "final_states": True}
    trained = sweep(agent, *task, seeds=seeds, episodes=900, **options)
    runs = sweep(
        agent,
        *task,
        seeds=range(seeds, 2 * seeds),
        episodes=100,
        start=trained,
        record="chose_option",
        **options,
    )
    world, live = task[0].world(task[1]), ~task[0].model(task[1]).terminal
    near = np.isin(np.arange(len(live)), [*world.doorways, *world.moves[world.doorways].ravel()])
    stops, dims = 1 / (1 + np.exp(-runs["state.stop_logits"].values)), ("margin", "seed")
    return runs.drop_dims("time").assign(
        option_length=runs["steps"].sum("episode") / runs["chose_option"].sum("time"),
        route_length=runs["steps"].mean("episode"),
        termination_near_hallways=(dims, stops[:, :, near & live].mean((2, 3))),
        termination_elsewhere=(dims, stops[:, :, ~near].mean((2, 3))),
        lowest_termination=(dims, stops.min((2, 3))),
    )


def _transfer_claims(runs: dict[str, xr.Dataset]) -> list[Claim]:
    claims = [
        mean_matches(
            f"{name}, T = {t}: steps in {first}-{last}",
            OURS,
            _steps(runs[name].sel(temperature=t), first, last),
            *reference,
        )
        for name, references in STEPS.items()
        for (t, first, last), reference in zip(SPANS, references, strict=True)
    ]
    recovery = {name: _steps(each, *RECOVERY) for name, each in runs.items()}
    for t, flat in ((t, flat) for t in TEMPERATURES[:2] for flat in ("actor-critic", "SARSA")):
        saved = (recovery[flat] - recovery["4 options"]).sel(temperature=t)
        claims.append(
            mean_is_positive(f"T = {t}: 4 options recover faster than {flat}, by", PAPER, saved, 0)
        )
    best_flat = recovery["actor-critic"].sel(temperature=0.1)
    saved = best_flat - recovery["4 options"].sel(temperature=0.1)
    claims.append(
        mean_is_positive(
            "T = 0.1: 4 options recover faster than actor-critic, by",
            PAPER,
            saved,
            0,
            expected=False,
        )
    )
    others = [
        each.sel(temperature=t)
        for name, each in recovery.items()
        for t in TEMPERATURES
        if (name, t) != ("actor-critic", 0.1)
    ]
    lead = min(others, key=lambda each: float(each.mean())) - best_flat
    return [
        *claims,
        mean_is_positive("Actor-critic at T = 0.1 recovers fastest of all, by", OURS, lead, 0),
    ]


def _margin_claims(margins: xr.Dataset) -> list[Claim]:
    claims = [
        mean_matches(
            f"Margin {margin}: {name.replace('_', ' ')}",
            OURS,
            margins[name].sel(margin=margin),
            *reference,
        )
        for name, references in BY_MARGIN.items()
        for margin, reference in references.items()
    ]
    lowest = float(margins["lowest_termination"].sel(margin=0).min())
    excess = margins["termination_near_hallways"] - margins["termination_elsewhere"]
    return [
        *claims,
        Claim("Margin 0: termination never falls below", OURS, 0.5, lowest, lowest >= 0.5),
        *(
            mean_is_positive(
                f"Margin {m}: more termination near hallways, by",
                PAPER,
                excess.sel(margin=m),
                0,
                expected=m == 0,
            )
            for m in (0.0, 0.1)
        ),
    ]


def _transfer_figure(runs: dict[str, xr.Dataset]) -> Figure:
    figure = Figure(figsize=(14, 4.5), layout="constrained")
    figure.suptitle(
        f"The goal moves after episode {MOVE:,} (means of 10 episodes, with 95% intervals)"
    )
    notes = ("the paper's", "the authors' code's default", "the advantage reverses")
    for ax, t, note in zip(figure.subplots(1, 3, sharey=True), TEMPERATURES, notes, strict=True):
        steps = {name: each["steps"].sel(temperature=t) for name, each in runs.items()}
        plots.curves(steps, ax, window=10).set(
            yscale="log", ylim=(10, 1000), title=f"T = {t}: {note}"
        )
    return figure


def _options_figure(task: Any, margins: xr.Dataset) -> Figure:
    figure = Figure(figsize=(13, 7), layout="constrained")
    figure.suptitle(f"After {MOVE:,} episodes without a margin, options last under two steps")
    (env, params), axes, agent = task, figure.subplot_mosaic("abcd;lrtt"), AGENTS["4 options"]
    learned = agent.learned_options(final_state(margins.isel(margin=0, seed=0), agent, env, params))
    for index, panel in enumerate("abcd"):
        plots.option(env, params, learned, index, axes[panel]).set(
            title=f"option {index}; redder stops more"
        )
    for panel, name, unit in (
        ("l", "option_length", "an option"),
        ("r", "route_length", "an episode"),
    ):
        plots.curves({"4 options": margins[name]}, axes[panel]).lines[0].set_marker("o")
        axes[panel].set(ylabel=f"steps {unit}", ylim=(0, None))
    stops = 1 / (1 + np.exp(-margins["state.stop_logits"].values[0]))
    plots.state_values(env, params, stops.mean((0, 2)), axes["t"], cmap="Reds").set(
        title="mean termination, margin 0"
    )
    return figure
