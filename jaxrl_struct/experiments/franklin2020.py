"""Franklin & Frank (2020), Generalizing to generalize, doi:10.1371/journal.pcbi.1007720.

The published values are the outputs saved in the authors' notebooks
(nicktfranklin/GeneralizingToGeneralize at 8c40a81).
"""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import agents
from jaxrl_struct.envs import make
from jaxrl_struct.envs.labelled_goals import DESIGNS
from jaxrl_struct.experiments.parallel import side_by_side
from jaxrl_struct.experiments.report import STANDARD_ERRORS, Claim, Report, matches
from jaxrl_struct.running import sweep

PAPER = "Franklin & Frank 2020"

AGENTS = {
    "flat": agents.FlatModelBased.published("LabelledGoals"),
    "joint": agents.JointClustering.published("LabelledGoals"),
    "independent": agents.IndependentClustering.published("LabelledGoals"),
    "meta": agents.MetaClustering.published("LabelledGoals"),
}
PUBLISHED_AGENTS = 2500
CONTRAST_TOLERANCE, ACCURACY_TOLERANCE, COSINE_TOLERANCE = 0.05, 0.04, 0.1


@dataclasses.dataclass(frozen=True)
class Experiment:
    """One experiment's analysis, and what was published of it.

    Attributes:
        groups: The people in each group, by which accuracy is weighted.
        first_trials: How many trials of each test context enter the contrasts.
        contrasts: Weights on the share of paid trials in each group's test contexts.
        people: For each contrast, their log-odds and its 95% interval.
        models: Each agent's contrasts.
        accuracy: In training and in the test, of each agent and of people.
        cosines: Between people's contrasts and each agent's.
        compared: The contrasts that enter a cosine. The published cosines follow from the
            published contrasts only if those that average two contexts are left out.
    """

    title: str
    groups: dict[str, int]
    first_trials: int
    contrasts: dict[str, tuple[float, ...]]
    people: tuple[tuple[float, float, float], ...]
    models: dict[str, tuple[float, ...]]
    accuracy: dict[str, tuple[float, float]]
    cosines: dict[str, float]
    compared: tuple[int, int] = (0, 1)


EXPERIMENTS = {
    1: Experiment(
        title="joint structure",
        groups={"repeat": 80, "switch": 49},
        first_trials=4,
        contrasts={
            "repeat − switch": (0.25, 0.25, 0.5, -0.25, -0.25, -0.5),
            "goal A − goal B": (0.25, 0.25, -0.5, 0.25, 0.25, -0.5),
        },
        people=((0.409, 0.157, 0.673), (0.006, -0.135, 0.152)),
        models={
            "flat": (0.002, -0.003),
            "joint": (0.195, 0.022),
            "independent": (0.0, 0.185),
            "meta": (0.173, 0.041),
        },
        accuracy={
            "flat": (0.945, 0.89),
            "joint": (0.956, 0.91),
            "independent": (0.931, 0.912),
            "meta": (0.95, 0.918),
            "people": (0.82, 0.808),
        },
        cosines={"joint": 0.982, "independent": 0.024, "meta": 0.977},
    ),
    2: Experiment(
        title="independent structure",
        groups={"repeat": 114},
        first_trials=6,
        contrasts={
            "T1 − T2": (1, -1, 0, 0),
            "T1, T2 − T3, T4": (0.5, 0.5, -0.5, -0.5),
            "T3 − T4": (0, 0, 1, -1),
        },
        people=((0.14, 0.012, 0.266), (0.06, -0.031, 0.144), (0.048, -0.069, 0.174)),
        models={
            "flat": (-0.004, -0.003, 0.003),
            "joint": (0.0, 0.161, -0.12),
            "independent": (0.167, 0.257, -0.003),
            "meta": (0.073, 0.236, -0.069),
        },
        accuracy={
            "flat": (0.923, 0.711),
            "joint": (0.888, 0.64),
            "independent": (0.857, 0.636),
            "meta": (0.878, 0.642),
            "people": (0.751, 0.547),
        },
        cosines={"joint": -0.322, "independent": 0.941, "meta": 0.469},
        compared=(0, 2),
    ),
    3: Experiment(
        title="ambiguous structure",
        groups={"repeat": 115},
        first_trials=5,
        contrasts={
            "T1 − T4": (1, 0, 0, -1),
            "T2 − T3": (0, 1, -1, 0),
            "T1, T4 − T2, T3": (0.5, -0.5, -0.5, 0.5),
        },
        people=((0.23, 0.098, 0.37), (0.123, 0.003, 0.253), (0.101, 0.014, 0.194)),
        models={
            "flat": (0.001, -0.003, -0.001),
            "joint": (0.012, 0.149, 0.132),
            "independent": (0.265, -0.006, 0.137),
            "meta": (0.145, 0.057, 0.129),
        },
        accuracy={
            "flat": (0.955, 0.855),
            "joint": (0.946, 0.827),
            "independent": (0.942, 0.83),
            "meta": (0.944, 0.825),
            "people": (0.832, 0.66),
        },
        cosines={"joint": 0.541, "independent": 0.869, "meta": 0.993},
    ),
}
ACCURACIES = ("training accuracy", "test accuracy")

Runs = dict[tuple[int, str], dict[str, xr.Dataset]]


def population(agent: Any) -> dict[str, Any]:
    """Return how each agent of the paper draws its β, α and z, for `sweep`'s `per_seed`."""
    draws = {
        "inverse_temperature": lambda key: jnp.exp(2 + 0.5 * jax.random.normal(key)),
        "concentration": lambda key: jnp.exp(-0.5 + jax.random.normal(key)),
        "start_joint_weight": lambda key: jax.random.uniform(key, minval=1e-6, maxval=1 - 1e-6),
    }
    return {field: draw for field, draw in draws.items() if hasattr(agent, field)}


def run(quick: bool = False) -> Report:
    """Clustering agents in three experiments with people (Franklin & Frank 2020)."""
    numbers = [1] if quick else list(EXPERIMENTS)
    designs = [design for design in DESIGNS if design[0] in numbers]
    runs = side_by_side(partial(_runs, seeds=32 if quick else 2000), designs, AGENTS)
    scores = {number: _scores(number, runs) for number in numbers}
    return Report(
        claims=[claim for number in numbers for claim in _claims(number, scores[number])],
        figures={f"experiment{number}": _figure(number, scores[number]) for number in numbers},
        runs={
            f"experiment{number}{f'_{group}' * (number == 1)}_{name}": dataset
            for (number, group), by_agent in runs.items()
            for name, dataset in by_agent.items()
        },
    )


def _runs(design: tuple[int, str], name: str, seeds: int) -> xr.Dataset:
    """Sweep one agent, and note each trial's context.

    The authors restart an agent whose trial passes the time limit, so such runs are dropped.
    """
    # The groups differ in their mappings alone. Given as such, they share a compilation.
    env, params = make("LabelledGoals", experiment=design[0], mappings=DESIGNS[design].mappings)
    runs = sweep(
        AGENTS[name],
        env,
        params,
        seeds=seeds,
        episodes=env.num_episodes(params),
        per_seed=population(AGENTS[name]),
        record="context",
        progress=False,
    )
    context = runs["context"].isel(time=runs["steps"].cumsum("episode") - 1).drop_vars("time")
    runs = runs.drop_dims("time").assign(context=context.astype(int))
    return runs.sel(seed=~runs["truncated"].any("episode"))


def _scores(number: int, runs: Runs) -> xr.Dataset:
    """Return each agent's mean `contrast` and `accuracy`, and its `cosine` with people."""
    experiment, by_agent = EXPERIMENTS[number], []
    for name in AGENTS:
        shares, accuracies = [], []
        for group in experiment.groups:
            dataset, test_trials = runs[number, group][name], DESIGNS[number, group].trials[-1]
            for context in np.flatnonzero(test_trials):
                here = dataset["context"] == context
                early = here & (here.cumsum("episode") <= experiment.first_trials)
                shares.append(dataset["reward"].where(early).mean("episode"))
            phases = np.split(dataset["reward"].values, [-test_trials.sum()], axis=1)
            accuracies.append([phase.mean() for phase in phases])
        weights = np.array(list(experiment.contrasts.values()))
        contrasts = weights @ np.asarray(xr.concat(shares, "context", join="inner"))
        compared = list(experiment.compared)
        cosine, error = _cosine(contrasts[compared], np.array(experiment.people)[compared, 0])
        scores = {
            "contrast": ("kind", contrasts.mean(1)),
            "accuracy": ("phase", np.average(accuracies, 0, list(experiment.groups.values()))),
        }
        by_agent.append(xr.Dataset(scores | {"cosine": cosine, "cosine_error": error}))
    return xr.concat(by_agent, "agent").assign_coords(agent=list(AGENTS))


def _cosine(contrasts: np.ndarray, people: np.ndarray) -> tuple[float, float]:
    """Return the cosine of mean contrasts [kind, seed], and our and the authors' joint error."""
    mean, people = contrasts.mean(1), people / np.linalg.norm(people)
    length = np.linalg.norm(mean)
    cosine = float(mean @ people / length)
    spread = ((people - cosine * mean / length) / length @ contrasts).std()  # the delta method
    return cosine, spread * np.sqrt(1 / contrasts.shape[1] + 1 / PUBLISHED_AGENTS)


def _claims(number: int, scores: xr.Dataset) -> list[Claim]:
    experiment, claims = EXPERIMENTS[number], []

    def claim(name: str, what: str, reference: float, measured: Any, tolerance: float) -> None:
        text = f"Experiment {number}, {name}: {what} (±{tolerance})"
        claims.append(matches(text, PAPER, reference, measured, tolerance))

    for name in AGENTS:
        own = scores.sel(agent=name)
        for row in zip(experiment.contrasts, experiment.models[name], own["contrast"], strict=True):
            claim(name, *row, CONTRAST_TOLERANCE)
        for row in zip(ACCURACIES, experiment.accuracy[name], own["accuracy"], strict=True):
            claim(name, *row, ACCURACY_TOLERANCE)
        if name in experiment.cosines:
            published = experiment.cosines[name]
            # Short contrasts have an uncertain direction, in the published sample too.
            tolerance = max(COSINE_TOLERANCE, STANDARD_ERRORS * float(own["cosine_error"]))
            claim(name, "cosine with people", published, own["cosine"], round(tolerance, 2))
    closest = max(experiment.cosines, key=experiment.cosines.__getitem__)
    rivals = [name for name in ("joint", "independent") if name != closest]
    lead = float(scores["cosine"].sel(agent=closest) - scores["cosine"].sel(agent=rivals).max())
    published = experiment.cosines[closest] - max(experiment.cosines[name] for name in rivals)
    text = f"Experiment {number}: {closest} is closer to people than {' and '.join(rivals)}"
    return [*claims, Claim(text, PAPER, round(published, 3), lead, lead > 0)]


def _figure(number: int, scores: xr.Dataset) -> Figure:
    experiment = EXPERIMENTS[number]
    figure = Figure(figsize=(14, 4.6), layout="constrained")
    figure.suptitle(f"Experiment {number}: {experiment.title}")
    models, people, accuracy = figure.subplots(1, 3, width_ratios=(5, 3.5, 3.5))

    labels = [
        f"{name} (cosine {float(cosine):.2f})" if name in experiment.cosines else name
        for name, cosine in zip(AGENTS, scores["cosine"], strict=True)
    ]
    _draw_bars(models, dict(zip(labels, scores["contrast"].values, strict=True)), experiment.models)
    models.set(title="Agents in the test", ylabel="difference in the share of paid trials")
    figure.legend(
        *models.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )

    weight, low, high = np.transpose(experiment.people)
    people.bar(range(len(weight)), weight, 0.5, yerr=(weight - low, high - weight), color="0.6")
    people.set(
        title="People in the test, with 95% intervals", ylabel="regression weight (log-odds)"
    )
    for ax in (models, people):
        ax.axhline(0, color="black", lw=0.8)
        ax.set_xticks(range(len(weight)), list(experiment.contrasts))

    ours = dict(zip(AGENTS, scores["accuracy"].values, strict=True))
    _draw_bars(accuracy, ours | {"people": experiment.accuracy["people"]}, experiment.accuracy)
    accuracy.set(title="Accuracy; people in grey", ylabel="share of paid trials", ylim=(0, 1))
    accuracy.set_xticks(range(len(ACCURACIES)), ACCURACIES)
    return figure


def _draw_bars(ax: Any, ours: dict[str, Any], published: dict[str, Any]) -> None:
    """Draw a group of bars for each value, with a dot on each bar for the published one."""
    width = 0.8 / len(ours)
    for index, (label, dots) in enumerate(zip(ours, published.values(), strict=True)):
        places = np.arange(len(dots)) + (index + 0.5) * width - 0.4
        colour = "0.6" if label == "people" else f"C{index}"
        ax.bar(places, ours[label], width, color=colour, label=label)
        ax.plot(places, dots, "o", color="white", mec="black", label=None if index else "published")
