"""Asymmetric self-play in the light and key maze (Sukhbaatar et al. 2018).

`run` trains with PPO for a few thousand target episodes. `run_full` has the paper's learner and
length, and is meant for an accelerator.
"""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from numpy.typing import NDArray

from jaxrl_struct.agents import AsymmetricSelfPlay
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, mean_is_positive
from jaxrl_struct.networks import MLP
from jaxrl_struct.running import sweep

SEEDS, GOOD_REWARD, WINDOWS = 10, -2, 80
SPAN = 250  # target episodes to a mean, the same in every condition
PAPER_SHARE, LARGEST_SHARE = 0.2, 0.95
SMALL = AsymmetricSelfPlay()
PAPERS = AsymmetricSelfPlay(
    network=MLP((100, 50), jnp.tanh),
    num_envs=256,
    rollout_length=80,
    epochs=1,
    minibatches=1,
    trace_decay=1.0,
    discount=1.0,
    standardise=False,
    optimiser="rmsprop",
    learning_rate=0.003,
    square_decay=0.97,
    optimiser_epsilon=1e-6,
    max_gradient_norm=None,
    entropy_weight=0.003,
)
SMALL_ROLLOUTS = {0.0: 240, 0.2: 400, 0.8: 480, 0.95: 800}  # by share: enough for most to learn
FULL_ROLLOUTS = 20_000  # of about 256 episodes each


class Case(NamedTuple):
    """Who Alice is, her share of the episodes, and how often self-play starts in the dark."""

    alice: str
    share: float
    dark: float = 0.5

    def __str__(self) -> str:
        dark = "" if self.dark == Case._field_defaults["dark"] else f", {self.dark:.0%} dark"
        return f"{self.alice}, {self.share:.0%}{dark}" if self.share else "target only"


def run(quick: bool = False) -> Report:
    """Self-play against two baselines in the light and key maze (Sukhbaatar et al. 2018)."""
    return _report(SMALL, SMALL_ROLLOUTS, LARGEST_SHARE, None, quick)


def run_full(quick: bool = False) -> Report:
    """The same with the paper's learner and 5 million episodes a run, for an accelerator."""
    return _report(
        PAPERS,
        dict.fromkeys((0.0, PAPER_SHARE, 0.8), FULL_ROLLOUTS),
        PAPER_SHARE,
        PAPER_SHARE,
        quick,
    )


def episodes_needed(runs: xr.Dataset) -> NDArray[Any]:
    """Return the target episodes after which each run's last `SPAN` first averaged −2, or ∞."""
    needed = []
    for counts, rewards in zip(runs["target_episodes"].values, runs["earned"].values, strict=True):
        ends = np.arange(SPAN, counts[-1], 10)
        earlier, later = (
            np.interp(x, np.r_[0, counts], np.r_[0, rewards]) for x in (ends - SPAN, ends)
        )
        needed.append(ends[later - earlier >= GOOD_REWARD * SPAN].min(initial=np.inf))
    return np.array(needed)


def _trained(agent: Any, case: Case, rollouts: int, seeds: int) -> xr.Dataset:
    kind = {"mode": "repeat", "alice": "random"} if case.alice == "random" else {"mode": case.alice}
    steps = rollouts * agent.steps_to_learn()
    runs = sweep(
        agent.replace(self_play_share=case.share, **kind),
        *make("LightKey", dark_in_self_play=case.dark),
        seeds=seeds,
        steps=steps,
        window=max(steps // WINDOWS, agent.steps_to_learn()),
        progress=False,
    )
    # Reports are means over a window's rollouts, and self-play pays nothing.
    targets = runs["target_episodes"] * int(runs["step"][0]) / agent.steps_to_learn()
    earned = runs["episode_reward"].fillna(0) * runs["episodes"]
    return runs.assign(
        target_reward=earned / targets,
        earned=earned.cumsum("step"),
        target_episodes=targets.cumsum("step"),
        all_episodes=runs["episodes"].cumsum("step"),
    )


def _report(
    agent: Any, rollouts: dict[float, int], main: float, helps: float | None, quick: bool
) -> Report:
    """Vary the mode and the light at the share `main`. A saving is expected at `helps`."""
    shares = [main] if quick else [share for share in rollouts if share]
    cases = [Case(alice, share) for share in shares[::-1] for alice in ("repeat", "random")]
    cases += [Case("random", 0.0)]
    if not quick:
        cases += [Case("reverse", main), Case("repeat", main, 0.3), Case("reverse", main, 0.3)]
    runs = each_at_once(
        lambda x: _trained(agent, x, *((2, 2) if quick else (rollouts[x.share], SEEDS))), cases
    )
    needed = {case: episodes_needed(each) for case, each in runs.items()}
    # A run that never got there is known only to need more than it had.
    least = {x: np.minimum(needed[x], y["target_episodes"][:, -1]) for x, y in runs.items()}
    baseline = min((least[case] for case in runs if case.alice == "random"), key=np.mean)
    claims = []
    for case in (Case("repeat", share) for share in shares):
        claim = mean_is_positive(
            f"Repeat with {case.share:.0%} self-play: target episodes saved over the best baseline",
            TARGET,
            xr.DataArray(baseline - least[case]),
            0,
            expected=case.share == helps,
        )
        claims.append(
            dataclasses.replace(claim, holds=claim.holds and bool(max(needed[case]) < np.inf))
        )
    files = {f"{x.alice}_{x.share}_{x.dark}": each for x, each in runs.items()}
    return Report(claims, {"light_key": _figure(runs, main)}, files)


def _figure(runs: dict[Case, xr.Dataset], main: float) -> Figure:
    figure = Figure(figsize=(15, 4.8), layout="constrained")
    *curves, counts = figure.subplots(1, 3)
    shown = [case for case in runs if case.share in (0, main) and case.dark == 0.5]
    for ax, counted in zip(curves, ("target_episodes", "all_episodes"), strict=True):
        for case in shown:
            middle = runs[case][[counted, "target_reward"]].median("seed")
            ax.plot(middle[counted], middle["target_reward"], label=str(case))
        ax.axhline(GOOD_REWARD, color="grey", ls=":")
        ax.set(xscale="log", xlabel=counted.replace("_", " "), ylabel="target reward, median")
    curves[0].legend(frameon=False)
    for row, each in enumerate(runs.values()):
        needed = episodes_needed(each)
        spent = np.where(needed == np.inf, each["target_episodes"].isel(step=-1), np.nan)
        counts.plot(needed, np.full(len(needed), row), "oC0", alpha=0.5)
        counts.plot(spent, np.full(len(needed), row), ">C3", alpha=0.5)
        counts.plot(np.median(needed), row, "k|", ms=16)
    counts.set_yticks(range(len(runs)), list(map(str, runs)))
    counts.set(xlabel="target episodes", xlim=(0, None))
    counts.set_title(f"To reach {GOOD_REWARD} (bar: median; red: not yet by then)")
    return figure
