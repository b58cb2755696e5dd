"""Sutton, Precup & Singh (1999), Between MDPs and semi-MDPs.

Four rooms with the `direction` slip and γ = 0.9. A is the four actions, and H the eight options
from each room to its hallways. The numbers are regression values of our own set-up.
"""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import agents, options, plots
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import CLOSED_FORM, OURS, Claim, Report, matches, mean_matches
from jaxrl_struct.running import sweep

GOALS = {"G1": (7, 9), "G2": (9, 9)}
NO_LIMIT = 10**6
# States reached by sweeps 1-3, sweeps to reach all, sweeps to an error below 0.01, and V(1, 1).
PLANNING = {
    ("G1", "A"): (2, 8, 18, 14, 28, 0.093109),
    ("G1", "H"): (52, 103, 103, 2, 5, 0.092742),
    ("G2", "A"): (4, 12, 19, 16, 31, 0.062541),
    ("G2", "H"): (21, 78, 103, 3, 7, 0.022507),
    ("G2", "A + H"): (21, 78, 103, 3, 13, 0.062541),
}
# Mean V of the best plan over H, and with its options interrupted.
INTERRUPTION = {"G1": (0.328893, 0.328893), "G2": (0.142259, 0.187116)}
# Steps in a span of episodes, counted from 1, with their standard errors.
LEARNING = {
    ("G1", 2, 10): {"A": (453.1, 7.31), "H": (34.9, 0.5), "A + H": (40.6, 0.85)},
    ("G2", 901, 1000): {"A": (39.1, 0.14), "H": (64.4, 0.22), "A + H": (36.4, 0.15)},
}
# The mean error of H's values after so many random steps.
ERROR_AT_START = 0.216084
INTRA_OPTION = {20_000: (0.2047, 0.00043), 100_000: (0.1289, 0.0009), 500_000: (0.0078, 0.0002)}


def run(quick: bool = False) -> Report:
    """Planning and learning with hallway options in four rooms (Sutton et al. 1999)."""
    env, params = make("FourRooms")
    both = options.doorway_options(env.model(params), env.world(params).doorways)
    sets = {"A": both[:4], "H": both[4:], "A + H": both}
    models = {
        (goal, name): options.OptionModels(env.model(params.replace(goal=cell)), each)
        for goal, cell in GOALS.items()
        for name, each in sets.items()
    }
    histories = {key: np.array(list(options.value_sweeps(each))) for key, each in models.items()}
    learning = sweep(
        agents.SMDPQLearning(),
        *make("FourRooms", starts=[(1, 1)], max_steps_in_episode=NO_LIMIT),
        seeds=20 if quick else 1000,
        episodes=1000,
        grid={"goal": GOALS, "options": sets},
    )
    errors = _intra_option_errors(models["G1", "A + H"], 8 if quick else 200)
    claims = [
        *_planning_claims(histories),
        *_interruption_claims(models),
        *_learning_claims(learning, errors),
    ]
    figures = {
        "planning": _planning_figure(histories, sets["H"]),
        "learning": _learning_figure(learning, errors),
    }
    return Report(
        claims, figures, {"smdp_q_learning": learning, "intra_option": errors.to_dataset()}
    )


def _intra_option_errors(models: options.OptionModels, seeds: int) -> xr.DataArray:
    """Return how far the hallway options' learned values are from the planned ones."""
    planned, scored = options.value_iteration(models).q[:, 4:], models.available[:, 4:]
    agent = agents.IntraOptionLearning(
        options=models.options, learning_rate=0.05, behaviour="random"
    )
    task, learned = (
        make("FourRooms", max_steps_in_episode=NO_LIMIT),
        [np.zeros((seeds, *planned.shape))],
    )
    for steps in INTRA_OPTION:
        runs = sweep(agent, *task, seeds=seeds, steps=steps, final_states=True)
        learned.append(runs["state.q"].values[..., 4:])
    errors = np.abs(np.array(learned) - planned)[..., scored].mean(-1)
    return xr.DataArray(
        errors, {"steps": [0, *INTRA_OPTION], "seed": range(seeds)}, name="mean_error"
    )


def _planning_claims(histories: dict[Any, np.ndarray]) -> list[Claim]:
    claims = []
    for (goal, name), (*early, to_all, to_settle, corner) in PLANNING.items():
        values, prefix = histories[goal, name], f"Planning, {goal}, {name}:"
        reached, close = (values > 1e-12).sum(1), np.abs(values - values[-1]).max(1) < 0.01
        claims += [
            *(
                matches(f"{prefix} states reached by sweep {i + 1}", OURS, n, reached[i])
                for i, n in enumerate(early)
            ),
            matches(f"{prefix} sweeps to reach all", OURS, to_all, 1 + reached.argmax()),
            matches(f"{prefix} sweeps to an error below 0.01", OURS, to_settle, 1 + close.argmax()),
            matches(f"{prefix} V(1, 1)", OURS, corner, values[-1, 0]),
        ]
    for goal in GOALS:
        gap = np.abs(histories[goal, "A + H"][-1] - histories[goal, "A"][-1]).max()
        claims.append(matches(f"Planning, {goal}: A + H ends this far from A", CLOSED_FORM, 0, gap))
    return claims


def _interruption_claims(models: dict[Any, options.OptionModels]) -> list[Claim]:
    claims = []
    for goal, (before, after) in INTERRUPTION.items():
        plan, model = options.value_iteration(models[goal, "H"]), models[goal, "H"].model
        cut_short = options.OptionModels(
            model, options.interrupted(models[goal, "H"].options, plan)
        )
        values, live = options.evaluate(cut_short, plan.policy).values, ~model.terminal
        loss = (plan.values - values).max()
        claims += [
            matches(
                f"Interruption, {goal}: mean V without it", OURS, before, plan.values[live].mean()
            ),
            matches(f"Interruption, {goal}: mean V with it", OURS, after, values[live].mean()),
            matches(f"Interruption, {goal}: the most that a state loses", CLOSED_FORM, 0, loss),
        ]
    return claims


def _learning_claims(learning: xr.Dataset, errors: xr.DataArray) -> list[Claim]:
    claims = [
        mean_matches(
            f"SMDP Q-learning, {goal}, {name}: steps in episodes {first}-{last}",
            OURS,
            learning["steps"].sel(goal=goal, options=name)[:, first - 1 : last].mean("episode"),
            *reference,
        )
        for (goal, first, last), references in LEARNING.items()
        for name, reference in references.items()
    ]
    claims.append(matches("Intra-option: error at the start", OURS, ERROR_AT_START, errors[0, 0]))
    for steps, reference in INTRA_OPTION.items():
        claim = f"Intra-option: error after {steps:,} random steps"
        claims.append(mean_matches(claim, OURS, errors.sel(steps=steps), *reference))
    return claims


def _planning_figure(histories: dict[Any, np.ndarray], hallways: options.Options) -> Figure:
    figure = Figure(figsize=(12, 9), layout="constrained")
    figure.suptitle("Value iteration, sweep by sweep; white cells have no value yet")
    axes, (env, params) = figure.subplots(3, 4), make("FourRooms")
    is_goal = env.model(params).terminal
    for row, name in zip(axes, ("A", "H"), strict=False):
        history = np.vstack([0 * is_goal, histories["G1", name]]) + is_goal
        for ax, count in zip(row, (0, 1, 2, len(history) - 1), strict=True):
            values = np.where(history[count] > 1e-12, history[count], np.nan)
            plots.state_values(env, params, values, ax, colorbar=count > 2, vmin=0, vmax=1)
            when = "settled" if count > 2 else f"after {count} sweep{'s' * (count != 1)}"
            ax.set(title=f"{'actions' if name == 'A' else 'hallway options'}, {when}")
    for ax, index in zip(axes[2], (0, 1, 2, 3), strict=True):
        plots.option(env, params, hallways, index, ax, goal=False).set(
            title=f"option {index}; stops in red"
        )
    return figure


def _learning_figure(learning: xr.Dataset, errors: xr.DataArray) -> Figure:
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    *axes, last = figure.subplots(1, 3)
    steps = learning["steps"].assign_coords(episode=learning["episode"] + 1)
    for ax, goal in zip(axes, GOALS, strict=True):
        plots.curves(
            {name: steps.sel(goal=goal, options=name) for name in steps["options"].values}, ax
        )
        ax.set(xscale="log", yscale="log", title=f"SMDP Q-learning, goal {goal} at {GOALS[goal]}")
    plots.curves({"hallway options, never run": errors}, last).lines[0].set_marker("o")
    last.set(title="Intra-option learning from random actions", ylim=(0, None))
    return figure
